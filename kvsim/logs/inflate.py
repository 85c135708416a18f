"""A gzip file's bytes, within the limits that docs/logs.md gives."""

import gzip
import zlib
from io import RawIOBase
from math import inf
from typing import IO, Any

_MOST_BYTES = 64 << 30
# A file may have this much, and this many lines, and then more for each compressed byte.
_FREE_BYTES, _MOST_RATIO = 64 << 20, 500
_FREE_LINES = 1_000_000  # a real row takes a byte or more, since its time at least is its own


class Inflated(RawIOBase):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._unzipped = gzip.GzipFile(fileobj=file)
        self._bytes = self._lines = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = self._unzipped.read(len(buffer))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"not a whole gzip file ({error}); copy it again") from None
        self._bytes += len(data)
        self._lines += data.count(b"\n") or data.count(b"\r")
        packed = self._file.tell() if self._file.seekable() else inf
        if self._bytes > min(_MOST_BYTES, _FREE_BYTES + _MOST_RATIO * packed) or (
            self._lines > _FREE_LINES + packed
        ):
            raise ValueError(
                f"it unpacks to more than a log or trace does ({self._bytes:,} bytes and "
                f"{self._lines:,} lines so far); if it is one, gunzip it first"
            )
        buffer[: len(data)] = data
        return len(data)
