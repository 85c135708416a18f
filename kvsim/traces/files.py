"""Finds the files of a trace or log, and opens them, packed or not."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from io import BufferedReader, RawIOBase
from math import inf
from typing import IO, Any, cast

from msgspec import Struct

from kvsim.errors import InputError
lazy from kvsim.output import written_files

_BUFFER_BYTES = 1 << 16
# By suffix: the module of `compression`, and the most that a real log shrinks under it.
_PACKINGS = {
    ".gz": ("gzip", 500),
    ".zst": ("zstd", 5000),
    ".xz": ("lzma", 5000),
    ".bz2": ("bz2", 5000),
}
_MOST_BYTES = 64 << 30
# A packed file may have this much, and this many lines, and then more for each packed byte.
_FREE_BYTES, _FREE_LINES = 64 << 20, 1_000_000
# A log's name, then any number or date that rotation added, then any other ending.
_NAME = r"(?is)(.*\.(?:jsonl|ndjson|json|csv|tsv|log))(?:[._-]\d[\d._:T-]*Z?)?(\..*)?"


class Listing(Struct, frozen=True):
    files: dict[str, bool]  # whether each was named, rather than found in a folder
    unknown: list[str]  # named like logs, but with an ending such as .bak
    copies: dict[str, str]  # left out, since the other file has all that they have


def list_files(paths: Sequence[str]) -> Listing:
    """Each file once. What kvsim itself has saved in a folder is no part of it."""
    found: dict[str, tuple[str, bool]] = {}  # by real path
    unknown: list[str] = []
    for given in map(os.path.expanduser, paths):
        files, results = [] if os.path.isdir(given) else [given], set()
        for folder, _, names in os.walk(given):
            results |= written_files(folder, names)
            for name in names:
                path, parts = os.path.join(folder, name), re.fullmatch(_NAME, name)
                if parts and path not in results and os.path.isfile(path):
                    is_log = not parts[2] or parts[2].lower() in _PACKINGS
                    (files if is_log else unknown).append(path)
        for path in sorted(files):
            found.setdefault(os.path.realpath(path), (path, path == given))
    copies = _copies([path for path, _ in found.values()])
    return Listing({p: named for p, named in found.values() if p not in copies}, unknown, copies)


@contextmanager
def opened(path: str) -> Iterator[BufferedReader]:
    """A file's bytes. Any fault in reading it becomes an error that names it."""
    packing = _PACKINGS.get(os.path.splitext(path)[1].lower())
    try:
        with open(os.path.expanduser(path), "rb", _BUFFER_BYTES) as file:
            unpacked = packing and BufferedReader(_Unpacked(file, *packing), _BUFFER_BYTES)
            yield cast(BufferedReader, unpacked or file)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a trace or log") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def _copies(paths: Sequence[str]) -> dict[str, str]:
    """Packing or rotating a log can leave a copy of it, or of its start, beside it."""
    families = defaultdict(list)
    for path in paths:
        if (parts := re.fullmatch(_NAME, path)) and os.path.isfile(path):
            families[parts[1]].append(path)
    copies: dict[str, str] = {}
    for family in (family for family in families.values() if family[1:]):
        fullest: dict[bytes, list[str]] = defaultdict(list)  # by first line
        for path in family:
            with opened(path) as file:
                alike = fullest[file.readline(_BUFFER_BYTES)]
            if whole := next((other for other in alike if _starts(other, path)), None):
                copies[path] = whole
            else:
                copies |= {other: path for other in alike if _starts(path, other)}
                alike[:] = [*(other for other in alike if other not in copies), path]
    return copies


def _starts(path: str, start: str) -> bool:
    """Whether a file begins with all of another."""
    return all(map(bytes.startswith, _chunks(path, endless=True), _chunks(start)))


def _chunks(path: str, endless: bool = False) -> Iterator[bytes]:
    with opened(path) as file:
        while (chunk := file.read(_BUFFER_BYTES)) or endless:
            yield chunk


class _Unpacked(RawIOBase):
    def __init__(self, file: IO[bytes], module: str, most_ratio: int) -> None:
        self._file, self._name, self._most_ratio = file, module, most_ratio
        self._unpacked = import_module(f"compression.{module}").open(file)
        self._bytes = self._lines = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._unpacked.read(len(buffer))
        except Exception as error:  # each module has errors of its own
            raise ValueError(f"not a whole {self._name} file ({error}); copy it again") from None
        self._bytes += len(data)
        self._lines += data.count(b"\n") or data.count(b"\r")
        packed = self._file.tell() if self._file.seekable() else inf
        most_bytes = min(_MOST_BYTES, _FREE_BYTES + self._most_ratio * packed)
        # A real row takes a packed byte or more, since its time at least is its own.
        if self._bytes > most_bytes or self._lines > _FREE_LINES + packed:
            raise ValueError(
                f"it unpacks to more than a log or trace does ({self._bytes:,} bytes and "
                f"{self._lines:,} lines so far); if it is one, unpack it first"
            )
        buffer[: len(data)] = data
        return len(data)
