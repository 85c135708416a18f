"""Opens a trace file, tells its format from its first row, and places any error in it."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterable
from typing import Protocol

import msgspec

from kvsim.errors import InputError
from kvsim.schema_errors import explain
from kvsim.traces.draft import Draft, Naming
from kvsim.traces.mooncake import BailianReader, MooncakeReader
from kvsim.traces.native import NativeReader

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
    "parent_chat_id": BailianReader,
    "timestamp": MooncakeReader,
}


def read_file(path: str, naming: Naming) -> tuple[list[Draft], list[str]]:
    """The file's requests, and what the user should know about how they were read."""
    opener = gzip.open if path.lower().endswith(".gz") else open
    try:
        with opener(os.path.expanduser(path), "rt", encoding="utf-8-sig") as file:
            return _read_rows(path, file, naming)
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: not UTF-8 text; save it as UTF-8, or end its name in .gz if it is gzip"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a whole gzip file ({error}); copy it again") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a trace file") from None


def _read_rows(path: str, lines: Iterable[str], naming: Naming) -> tuple[list[Draft], list[str]]:
    drafts = []
    reader = None
    for line, text in enumerate(lines, 1):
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
