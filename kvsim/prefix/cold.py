"""Strands that are put aside until a prompt comes back to one."""

import marshal
from array import array
from collections.abc import Iterable
from itertools import accumulate, repeat
from tempfile import TemporaryFile
from typing import Any

_VERSION = 2  # of marshal's format: the last that does not look for shared objects, which is slow


class ColdList:
    """A list in a temporary file. It only grows, and takes 8 bytes of memory an item."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._offsets = array("q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Any:
        self._file.seek(start := self._offsets[index])
        return marshal.loads(self._file.read(self._offsets[index + 1] - start))

    def extend(self, items: Iterable[Any]) -> None:
        data = list(map(marshal.dumps, items, repeat(_VERSION)))
        self._file.seek(end := self._offsets.pop())
        self._file.write(b"".join(data))
        self._offsets.extend(accumulate(map(len, data), initial=end))

    def close(self) -> None:
        self._file.close()
