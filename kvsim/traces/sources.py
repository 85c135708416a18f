"""Tells each file's format from its first rows, and has that format read it."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice

from msgspec import Raw

from kvsim.errors import InputError
from kvsim.traces.draft import Draft, Reading
from kvsim.traces.files import list_files, opened
from kvsim.traces.formats import format_of
from kvsim.traces.formats.vllm_run import add_measurements, measurements_of, run_file
from kvsim.traces.reader import LogReader, Options, Reader, TraceReader
from kvsim.traces.rows import json_texts, read_rows
lazy from kvsim.traces.logs.call import Log
lazy from kvsim.traces.logs.drafts import log_drafts, log_notes

_TELLING_ROWS = 200
_UNKNOWN = (
    "unknown format; a trace's row needs arrival_s (kvsim's) or input_length (Mooncake's), and "
    "docs/logs.md lists the logs. For a CSV, set csv.columns.timestamp and csv.columns.input to "
    "their headers. JSON must be UTF-8, and a packed file's name end in .gz, .zst, .xz or .bz2"
)


def read_requests(path: str, options: Options) -> Reading:
    """The requests in a trace, or in a file or folder of logs."""
    real = os.path.expanduser(path)
    if file := run_file(path):
        reading = read_trace(file, options)
        if beside := measurements_of(file):
            add_measurements(reading, read_trace(beside, options), beside)
        return reading
    if not os.path.isfile(real) and not os.path.isdir(real):
        return read_trace(path, options)  # a pipe can be read only once
    logs, traces, notes = read_logs([path], options)
    if traces == [real]:
        return read_trace(path, options)
    if traces:
        raise InputError(
            f"{path}: traces have ids and clocks of their own; give one, as {traces[0]}"
        )
    return Reading(chain(*map(log_drafts, logs)), [*log_notes(log) for log in logs] + notes)


def read_trace(path: str, options: Options) -> Reading:
    """The file is read, and its faults raised, as the drafts are taken."""

    def drafts() -> Iterator[Draft]:
        with opened(path) as file:
            kind, texts, fault = _tell(path, json_texts(file) or iter([]))
            if not (kind and issubclass(kind, TraceReader)):
                raise InputError(fault or f"{path}: no trace; give a log as a file, not a pipe")
            reader = kind(options)
            yield from read_rows(path, texts, reader.row_type, reader.draft)
        reading.notes += reader.notes
        reading.unit = reader.unit

    reading = Reading(drafts())
    return reading


def read_logs(
    paths: Sequence[str], options: Options, progress: Callable[[int, int], None] | None = None
) -> tuple[list[Log], list[str], list[str]]:
    """A log for each format, the files that are traces instead, and notes on those left out."""
    readers: dict[type[LogReader], LogReader] = {}
    listing, traces = list_files(paths), []
    for number, (path, named) in enumerate(listing.files.items(), 1):
        if named and os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{path}: a log cannot come through a pipe; save it as a file")
        with opened(path) as file:
            if texts := json_texts(file):
                kind, texts, fault = _tell(path, texts)
            else:
                kind, fault = format_of(None), None
            if kind and issubclass(kind, LogReader):
                reader = readers[kind] = readers.get(kind) or kind(options)
                if texts:
                    reader.read(path, texts)
                elif not reader.read_table(path, file):
                    fault = f"{path}: {_UNKNOWN}"
            elif kind:
                traces.append(path)
        if fault and named:
            raise InputError(fault)
        if fault and not path.endswith(".json"):  # clients keep settings beside their logs
            listing.unknown.append(path)
        if progress:
            progress(number, len(listing.files))
    logs = [reader.finish() for reader in readers.values()]
    if not traces and not any(log.calls for log in logs):
        for fault in [*log.rejected for log in logs][:1]:
            raise InputError(f"{fault}. The API would refuse this request, and all the others")
        faults = [*log.unreadable for log in logs]
        why = f"The first unreadable line is {faults[0]}" if faults else "See docs/logs.md"
        raise InputError(f"{', '.join(paths)}: no requests found. {why}")
    logs = [log for log in logs if log.calls or log.unreadable or log.rejected]
    for log in logs:
        log.calls.sort(key=lambda call: call.start_s)
    notes = [
        f"{copy} was left out, since {whole} has all of it."
        for copy, whole in listing.copies.items()
    ]
    notes[3:] = [f"So were {len(notes) - 3:,} more copies."] * (len(notes) > 3)
    if unknown := listing.unknown:
        notes.append(
            f"{len(unknown):,} files of no known format, such as {unknown[0]}, were left out."
        )
    return logs, traces, notes


def _tell(
    path: str, texts: Iterator[bytes]
) -> tuple[type[Reader] | None, Iterator[bytes], str | None]:
    """The format and all the rows. Without a format, the first fault, unless the file is empty."""
    seen: list[bytes] = []
    ahead = (seen.append(text) or text for text in texts)  # type: ignore[func-returns-value]
    faults: list[str] = []

    def fail(path: str, line: int, fault: str) -> None:
        faults.append(f"{path}:{line}: {fault}")

    rows = read_rows(path, islice(ahead, _TELLING_ROWS), dict[str, Raw], lambda *row: row, fail)
    for keys, line in rows:
        if kind := format_of(keys):
            return kind, chain(seen, texts), None
        fail(path, line, _UNKNOWN)
    return None, texts, next(iter(faults), None)
