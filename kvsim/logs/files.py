"""Finds log files, tells their formats from their content, and reads them."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from io import BufferedReader
from typing import Protocol, cast

from kvsim.errors import InputError
from kvsim.logs.call import Log, Options
from kvsim.logs.lines import BOM
lazy from kvsim.logs.csv_header import find_header
lazy from kvsim.logs.inflate import Inflated

_HEAD_BYTES = 1 << 16
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
# What the first keys of each format look like. Text in a value has its quotes escaped.
_SIGNS = (
    ("trace", rb'"(arrival_s|input_length|input_toks)"\s*:'),
    ("claude_code.ClaudeCodeReader", rb'"(parentUuid|leafUuid|isSidechain)"\s*:'),
    ("codex.CodexReader", rb'"type"\s*:\s*"(session_meta|event_msg|turn_context|response_item)"'),
    ("weka.WekaReader", rb'"(hash_ids|hash_id_scope)"\s*:'),
    ("bodies.BodyReader", rb'"(request|messages)"\s*:\s*[\[{]'),
    (
        "claude_code.ClaudeCodeReader",
        rb'"sessionId"\s*:|"type"\s*:\s*"(file-history-snapshot|assistant)"',
    ),
    ("bodies.BodyReader", rb'"(instructions|input|system|max_tokens)"\s*:'),
)
# From here on, keys are the user's own, and can look like anything.
_PROMPT = rb'"(messages|tools)"\s*:\s*\['


class Reader(Protocol):
    def read(self, path: str, file: BufferedReader) -> None:
        """Raises ValueError with the fault and its fix, if the whole file cannot be read."""

    def finish(self) -> Log: ...


@contextmanager
def opened(path: str) -> Iterator[BufferedReader]:
    """A file's bytes. Any fault in reading it becomes an error that names it."""
    try:
        with open(os.path.expanduser(path), "rb", _HEAD_BYTES) as file:
            if path.lower().endswith(".gz"):
                yield BufferedReader(Inflated(file), _HEAD_BYTES)
            else:
                yield cast(BufferedReader, file)
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: not UTF-8 text; save it as UTF-8, or end its name in .gz if it is gzip"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a trace or log") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def format_of(path: str, options: Options) -> str | None:
    """A name in `_SIGNS` or the CSV reader's; "empty"; or None if it is nothing known."""
    with opened(path) as file:
        return _format(file.peek(_HEAD_BYTES), options)


def _format(start: bytes, options: Options) -> str | None:
    if start.startswith((b"\xff\xfe", b"\xfe\xff", b"\x1f\x8b")):
        start.decode()  # UTF-16 or gzip, which `opened` explains
    head = re.sub(rb"\A(?:\s+|(?:#|//).*)*+", b"", start.removeprefix(BOM), count=1)
    if not head:
        return "empty" if len(start) < _HEAD_BYTES else None
    for part in (head.partition(b"\n")[0], head) if b'"' in head and b"{" in head else ():
        prompt = re.search(_PROMPT, part)
        for name, sign in _SIGNS:
            if re.search(sign, part[: prompt.end()] if prompt else part):
                return name
        if prompt:
            return "bodies.BodyReader"
    lines = start.decode("utf-8-sig", "replace").splitlines()
    return "usage_csv.CsvReader" if find_header(iter(lines), options) else None


def list_files(paths: Sequence[str]) -> list[tuple[str, bool]]:
    """Each file once, and whether it was named rather than found in a folder."""
    files: dict[str, tuple[str, bool]] = {}
    for given in map(os.path.expanduser, paths):
        root = os.path.realpath(given)
        found = [] if os.path.isdir(given) else [given]
        for folder, _, names in os.walk(given):
            wanted = (n for n in names if n.lower().removesuffix(".gz").endswith(_SUFFIXES))
            found += filter(os.path.isfile, (os.path.join(folder, name) for name in wanted))
        for path in sorted(found):
            files.setdefault(root + path.removeprefix(given.rstrip(os.sep)), (path, path == given))
    return list(files.values())


def read_logs(
    paths: Sequence[str], options: Options, progress: Callable[[int, int], None] | None = None
) -> tuple[list[Log], list[str]]:
    """A log for each format that has calls, and the files that are traces instead."""
    readers: dict[str, Reader] = {}
    traces, unknown = [], []
    files = list_files(paths)
    for number, (path, named) in enumerate(files):
        if named and os.path.exists(path) and not os.path.isfile(path):
            raise InputError(f"{path}: a log cannot come through a pipe; save it as a file")
        with opened(path) as file:
            name = _format(file.peek(_HEAD_BYTES), options)
            if name == "trace":
                traces.append(path)
            elif name is None and named:
                raise ValueError(
                    "unknown format; docs/logs.md lists those that kvsim reads. For a CSV, "
                    "set csv.columns.timestamp and csv.columns.input to their headers"
                )
            elif name is None:
                unknown += [path] * (not path.endswith(".json"))
            elif name != "empty":
                if name not in readers:
                    module, _, reader = name.partition(".")
                    readers[name] = getattr(import_module(f"kvsim.logs.{module}"), reader)(options)
                readers[name].read(path, file)
        if progress:
            progress(number + 1, len(files))
    logs = [reader.finish() for reader in readers.values()]
    for log in logs:
        log.calls.sort(key=lambda call: call.start_s)
    if not traces and not any(log.calls for log in logs):
        for fault in [fault for log in logs for fault in log.rejected][:1]:
            raise InputError(f"{fault}. The API would refuse this request, and all the others")
        faults = [fault for log in logs for fault in log.unreadable]
        why = f"The first unreadable line is {faults[0]}" if faults else "See docs/logs.md"
        raise InputError(f"{', '.join(paths)}: no requests found. {why}")
    if unknown and logs:
        logs[0].notes.append(
            f"{len(unknown):,} files of no known format, such as {unknown[0]}, were left out."
        )
    return logs, traces
