"""The index of a slab: a fixed-size record for each slot. docs/store.md gives the format."""

import errno
import os
import struct
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from xxhash import xxh3_64_digest

from kvsim.errors import InputError
from kvsim.store.folder import Folder
from kvsim.store.pool import runs
from kvsim.units import deadline

FORMAT_VERSION = 1
INDEX_NAME = "pages.kvindex"
NO_PARENT = bytes(16)

_MAGIC = b"kvsim-kv"
_HEADER = struct.Struct("<8sQdQ32x")
_RECORD = struct.Struct("<16s16s16sdQ")
RECORD_BYTES = _RECORD.size + 8  # each is followed by its own checksum, as the header is


class Record(msgspec.Struct, frozen=True, gc=False):
    scope: bytes
    parent: bytes
    key: bytes
    last_use_s: float
    checksum: int

    def is_alive(self, now_s: float, ttl_s: float) -> bool:
        """A use far in the future is from a clock that was wrong."""
        return self.last_use_s - ttl_s < now_s < deadline(self.last_use_s, ttl_s)


class Index:
    """A record's checksum also covers its slot and the layout, so it is valid nowhere else."""

    def __init__(self, folder: Folder, identity: bytes) -> None:
        self.file = folder.open(INDEX_NAME)
        self._path = folder.path / INDEX_NAME
        self._identity = identity

    def __len__(self) -> int:
        """The slots that the file spans."""
        return max(0, os.fstat(self.file).st_size // RECORD_BYTES - 1)

    def read(self, slots: int) -> tuple[dict[int, Record], int]:
        """Of the first `slots`, the valid records by slot, and the number of damaged ones."""
        records, damaged = {}, 0
        with suppress(OSError), open(self.file, "rb", closefd=False) as file:
            self.read_header()
            file.seek(RECORD_BYTES)
            for slot in range(slots):
                data = file.read(RECORD_BYTES)
                if data == self._seal(slot, data[:-8]):
                    records[slot] = Record(*_RECORD.unpack_from(data))
                elif any(data):
                    damaged += 1
        return records, damaged

    def read_header(self) -> tuple[float, int]:
        """The pages' TTL and the size of a slot, or zeros if it does not say."""
        header = os.pread(self.file, RECORD_BYTES, 0)
        if len(header) < RECORD_BYTES or header[-8:] != xxh3_64_digest(header[:-8]):
            return 0.0, 0
        _, version, ttl_s, slot_bytes = _HEADER.unpack(header[:-8])
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self._path}: format version {version} is newer than this kvsim's "
                f"({FORMAT_VERSION}); upgrade kvsim, or choose another path"
            )
        return ttl_s, slot_bytes

    def write_header(self, ttl_s: float, slot_bytes: int) -> None:
        header = _HEADER.pack(_MAGIC, FORMAT_VERSION, ttl_s, slot_bytes)
        self._write_at(0, header + xxh3_64_digest(header))

    def write(self, records: Mapping[int, Record | None]) -> None:
        """None marks a slot as free."""
        slots = sorted(records)
        for run in runs(slots):
            data = b"".join(self._encode(slot, records[slot]) for slot in slots[run])
            self._write_at(1 + slots[run.start], data)

    def resize(self, slots: int) -> None:
        os.ftruncate(self.file, (1 + slots) * RECORD_BYTES)

    def close(self) -> None:
        os.close(self.file)

    def _encode(self, slot: int, record: Record | None) -> bytes:
        if record is None:
            return bytes(RECORD_BYTES)
        return self._seal(slot, _RECORD.pack(*msgspec.structs.astuple(record)))

    def _write_at(self, entry: int, data: bytes) -> None:
        if os.pwrite(self.file, data, entry * RECORD_BYTES) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def _seal(self, slot: int, data: bytes) -> bytes:
        return data + xxh3_64_digest(self._identity + data, seed=slot)
