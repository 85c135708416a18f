"""Opens a trace file, tells its format from its first row, and places any error in it."""

import io
import os
from collections.abc import Callable, Iterable
from functools import partial
from typing import Protocol

import msgspec

from kvsim.errors import InputError
from kvsim.logs.call import Options
from kvsim.logs.files import format_of, opened, read_logs
from kvsim.logs.lines import MOST_LINE_BYTES
from kvsim.schema_errors import explain
from kvsim.traces.draft import Draft, Naming
from kvsim.traces.mooncake import BailianReader, MooncakeReader
from kvsim.traces.native import NativeReader
from kvsim.traces.vllm_run import MEASURED, WORKLOAD, VllmReader, add_measurements, run_file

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


def read_file(path: str, naming: Naming, options: Options) -> tuple[list[Draft], list[str]]:
    """The requests in a trace, or in a file or folder of logs, and what the user should know."""
    if file := run_file(path):
        drafts, notes = read_trace(file, naming)
        beside = os.path.join(os.path.dirname(file), MEASURED)
        if (
            os.path.basename(file) == WORKLOAD
            and os.path.isfile(beside)
            and not add_measurements(drafts, read_trace(beside, naming)[0])
        ):
            notes.append(f"{beside} has other requests than the workload, so it is not compared.")
        return drafts, notes
    # A pipe can be read only once, and a file that is no log gets a trace's errors.
    real = os.path.expanduser(path)
    kind = format_of(path, options) if os.path.isfile(real) else "trace"
    is_table = path.lower().endswith((".csv", ".tsv"))
    if not os.path.isdir(real) and kind in ("trace", "empty", None) and not is_table:
        return read_trace(path, naming)
    from kvsim.traces.from_logs import log_drafts, log_notes

    logs, traces = read_logs([path], options)
    if traces:
        raise InputError(
            f"{path}: traces have ids and clocks of their own; give one, as {traces[0]}"
        )
    drafts = [draft for log in logs for draft in log_drafts(log)]
    return drafts, [note for log in logs for note in log_notes(log)]


def read_trace(path: str, naming: Naming) -> tuple[list[Draft], list[str]]:
    with opened(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig")
        return _read_rows(path, iter(partial(text.readline, MOST_LINE_BYTES), ""), naming)


def _read_rows(path: str, lines: Iterable[str], naming: Naming) -> tuple[list[Draft], list[str]]:
    drafts = []
    reader = None
    for line, text in enumerate(lines, 1):
        if len(text) == MOST_LINE_BYTES:
            raise InputError(f"{path}:{line}: the line is over 256 MiB; {_FIX}")
        if text.isspace() or text.startswith(("#", "//")):
            continue
        try:
            reader = reader or _choose_reader(text, naming)
            drafts.append(reader.read(text, line))
        except msgspec.ValidationError as error:
            fault = explain(error, reader.row_type) if reader else f"not a JSON object; {_FIX}"
            raise InputError(f"{path}:{line}: {fault}") from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{path}:{line}: {error}; {_FIX}") from None
        except ValueError as error:
            raise InputError(f"{path}:{line}: {error}") from None
    if reader is None:
        raise InputError(f"{path}: the trace has no requests; {_FIX}")
    return drafts, reader.notes


def _choose_reader(text: str, naming: Naming) -> Reader:
    keys = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    for key, reader in READERS.items():
        if key in keys:
            return reader(naming)
    raise ValueError(
        "unknown trace format; a row needs arrival_s (kvsim's format) or timestamp (Mooncake's)"
    )
