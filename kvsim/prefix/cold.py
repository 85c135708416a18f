"""Strands that have not been used for a while, put aside until a prompt comes back to one."""

import marshal
from array import array
from collections.abc import Mapping
from itertools import accumulate, count, repeat
from tempfile import SpooledTemporaryFile
from typing import Any

_MEMORY_BYTES = 64 << 20  # beyond this they move to a temporary file
# In this version of the format, equal values have equal bytes.
_VERSION = 2


class ColdStrands:
    """A mapping that takes about 130 bytes of memory an entry, however long its value is."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        self._numbers: dict[bytes, int] = {}
        self._offsets = array("q", [0])

    def update(self, entries: Mapping[Any, Any]) -> None:
        values = list(map(marshal.dumps, entries.values(), repeat(_VERSION)))
        keys = map(marshal.dumps, entries, repeat(_VERSION))
        self._numbers.update(zip(keys, count(len(self._offsets) - 1)))
        self._file.seek(end := self._offsets.pop())
        self._file.write(b"".join(values))
        self._offsets.extend(accumulate(map(len, values), initial=end))

    def get(self, key: Any) -> Any:
        number = self._numbers.get(marshal.dumps(key, _VERSION))
        if number is None:
            return None
        self._file.seek(start := self._offsets[number])
        return marshal.loads(self._file.read(self._offsets[number + 1] - start))

    def close(self) -> None:
        self._file.close()
