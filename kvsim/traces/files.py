"""Opens a trace file, tells its format from its first row, and places any error in it."""

import io
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

import msgspec

from kvsim.errors import InputError
from kvsim.logs.call import Options
from kvsim.logs.files import format_of, opened, read_logs
from kvsim.logs.lines import BOM, MOST_LINE_BYTES, check_values, json_texts
from kvsim.schema_errors import explain
from kvsim.traces.draft import Draft, Naming, Reading
from kvsim.traces.mooncake import BailianReader, MooncakeReader
from kvsim.traces.native import NativeReader
from kvsim.traces.vllm_run import MEASURED, WORKLOAD, VllmReader, add_measurements, run_file
lazy from kvsim.traces.from_logs import log_drafts, log_notes

_MOST_VALUES = 5_000_000  # in one row
_FIX = "write one JSON object on each line"


class Reader(Protocol):
    notes: list[str]

    @property
    def row_type(self) -> type[msgspec.Struct]: ...

    def read(self, text: str, line: int) -> Draft:
        """Read one row, or raise ValueError with the fault and its fix."""


# By a key that tells the format, in the order in which they are tried.
READERS: dict[str, Callable[[Naming], Reader]] = {
    "arrival_s": NativeReader,
    "input_toks": VllmReader,
    "parent_chat_id": BailianReader,
    "timestamp": MooncakeReader,
}


def read_file(path: str, naming: Naming, options: Options) -> Reading:
    """The requests in a trace, or in a file or folder of logs."""
    if file := run_file(path):
        reading = read_trace(file, naming)
        beside = os.path.join(os.path.dirname(file), MEASURED)
        if os.path.basename(file) == WORKLOAD and os.path.isfile(beside):
            reading.drafts = planned = list(reading.drafts)
            if not add_measurements(planned, list(read_trace(beside, naming).drafts)):
                reading.notes.append(
                    f"{beside} has other requests than the workload, so it is not compared."
                )
        return reading
    # A pipe can be read only once, and a file that is no log gets a trace's errors.
    real = os.path.expanduser(path)
    kind = format_of(path, options) if os.path.isfile(real) else "trace"
    is_table = path.lower().endswith((".csv", ".tsv"))
    if not os.path.isdir(real) and kind in ("trace", "empty", None) and not is_table:
        return read_trace(path, naming)
    logs, traces = read_logs([path], options)
    if traces:
        raise InputError(
            f"{path}: traces have ids and clocks of their own; give one, as {traces[0]}"
        )
    drafts = (draft for log in logs for draft in log_drafts(log))
    return Reading(drafts, [note for log in logs for note in log_notes(log)])


def read_trace(path: str, naming: Naming) -> Reading:
    """The file is read, and its faults raised, as the drafts are taken."""
    reading = Reading(())
    reading.drafts = _read_rows(path, naming, reading)
    return reading


def _read_rows(path: str, naming: Naming, reading: Reading) -> Iterator[Draft]:
    reader = None
    with opened(path) as file:
        for line, text in enumerate(_lines(file), 1):
            if len(text) > _MOST_VALUES:
                _check_long_line(f"{path}:{line}", text)
            try:
                reader = reader or _choose_reader(text, naming)
                yield reader.read(text, line)
            except (ValueError, msgspec.DecodeError, RecursionError) as error:
                if not (text.isspace() or text.startswith(("#", "//", "```"))):
                    raise InputError(f"{path}:{line}: {_fault(error, text, reader)}") from None
    if reader is None:
        raise InputError(f"{path}: the trace has no requests; {_FIX}")
    reading.notes += reader.notes
    reading.in_milliseconds = type(reader) is MooncakeReader


def _lines(file: io.BufferedReader) -> Iterator[str]:
    """The items of a file that is one JSON array count as its lines."""
    if file.peek(1).removeprefix(BOM).lstrip().startswith(b"["):
        return map(bytes.decode, json_texts(file))
    return iter(partial(io.TextIOWrapper(file, "utf-8-sig").readline, MOST_LINE_BYTES), "")


def _check_long_line(place: str, text: str) -> None:
    if len(text) == MOST_LINE_BYTES:
        raise InputError(f"{place}: the line is over 256 MiB; {_FIX}")
    try:
        check_values(text.encode(), _MOST_VALUES)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


def _fault(error: Exception, text: str, reader: Reader | None) -> str:
    if isinstance(error, msgspec.ValidationError):
        return explain(error, reader.row_type) if reader else f"not a JSON object; {_FIX}"
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply; correct the row"
    if not isinstance(error, msgspec.DecodeError):
        return str(error)
    if reader and not text.endswith("\n") and "truncated" in str(error):
        return "the last line is cut short; if the file is still being written, wait, or remove it"
    if number := re.search(r"[:,\[]\s*(NaN|-?Infinity)\b", text):
        return f"{number[1]} is not a number that JSON has; correct the row"
    return f"{error}; {_FIX}"


def _choose_reader(text: str, naming: Naming) -> Reader:
    keys = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    for key, reader in READERS.items():
        if key in keys:
            return reader(naming)
    raise ValueError(
        "unknown trace format; a row needs arrival_s (kvsim's format) or timestamp (Mooncake's)"
    )
