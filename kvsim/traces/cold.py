"""Puts a prefix tree's keys aside in a temporary file, until a prompt comes back to them."""

import marshal
import os
from array import array
from typing import IO
lazy from tempfile import TemporaryFile

from kvsim.prefix.tree import Keys

_VERSION = 2  # of marshal's format: the last that does not look for shared objects, which is slow


class CoolingKeys(dict[int, Keys]):
    """Each strand's keys. Those that are put aside take 12 bytes of memory."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._offsets, self._sizes = array("Q"), array("I")  # by strand

    def __missing__(self, strand: int) -> Keys:
        assert self._file
        self._file.seek(self._offsets[strand])
        keys = marshal.loads(self._file.read(self._sizes[strand]))
        self[strand] = array("Q", keys) if isinstance(keys, bytes) else keys
        return self[strand]

    def cool(self) -> None:
        """Put them all aside."""
        file = self._file = self._file or TemporaryFile()  # noqa: SIM115
        offset = file.seek(0, os.SEEK_END)
        new_strands = [0] * (max(self, default=0) + 1 - len(self._offsets))
        self._offsets.extend(new_strands)
        self._sizes.extend(new_strands)
        for strand, keys in self.items():
            self._offsets[strand] = offset
            self._sizes[strand] = size = file.write(marshal.dumps(keys, _VERSION))  # type: ignore[arg-type]
            offset += size
        self.clear()

    def close(self) -> None:
        if self._file:
            self._file.close()
