"""The index of a slab: a fixed-size record for each slot. docs/store.md gives the format."""

import os
import struct
from collections.abc import Mapping

import msgspec
from xxhash import xxh3_64_digest

from kvsim.errors import InputError
from kvsim.store.folder import Folder
from kvsim.store.pool import runs

FORMAT_VERSION = 1
INDEX_NAME = "pages.kvindex"
NO_PARENT = bytes(16)

_MAGIC = b"kvsim-kv"
_HEADER = struct.Struct("<8sQ48x")
_RECORD = struct.Struct("<16s16s16sdQ")
RECORD_BYTES = _RECORD.size + 8  # each is followed by its own checksum, as the header is


class Record(msgspec.Struct, frozen=True, gc=False):
    scope: bytes
    parent: bytes
    key: bytes
    last_use_s: float
    checksum: int


class Index:
    """A record's checksum also covers its slot and the layout, so it is valid nowhere else."""

    def __init__(self, folder: Folder, identity: bytes) -> None:
        self.file = folder.open(INDEX_NAME)
        self._path = folder.path / INDEX_NAME
        self._identity = identity

    def read(self) -> tuple[dict[int, Record], int, int]:
        """The valid records by slot, the number of damaged ones, and the slots that it spans."""
        with open(self.file, "rb", closefd=False) as file:
            header, body = file.read(RECORD_BYTES), file.read()
        if header[-8:] == xxh3_64_digest(header[:-8]) and len(header) == RECORD_BYTES:
            _, version = _HEADER.unpack(header[:-8])
            if version != FORMAT_VERSION:
                raise InputError(
                    f"{self._path}: format version {version} is newer than this kvsim's "
                    f"({FORMAT_VERSION}); upgrade kvsim, or choose another path"
                )
        records, damaged, spanned = {}, 0, len(body) // RECORD_BYTES
        for slot in range(spanned):
            data = body[slot * RECORD_BYTES : (slot + 1) * RECORD_BYTES]
            if data == self._seal(slot, data[:-8]):
                records[slot] = Record(*_RECORD.unpack_from(data))
            elif any(data):
                damaged += 1
        return records, damaged, spanned

    def write_header(self) -> None:
        header = _HEADER.pack(_MAGIC, FORMAT_VERSION)
        os.pwrite(self.file, header + xxh3_64_digest(header), 0)

    def write(self, records: Mapping[int, Record | None]) -> None:
        """None marks a slot as free."""
        slots = sorted(records)
        for run in runs(slots):
            data = b"".join(self._encode(slot, records[slot]) for slot in slots[run])
            os.pwrite(self.file, data, (1 + slots[run.start]) * RECORD_BYTES)

    def resize(self, slots: int) -> None:
        os.ftruncate(self.file, (1 + slots) * RECORD_BYTES)

    def close(self) -> None:
        os.close(self.file)

    def _encode(self, slot: int, record: Record | None) -> bytes:
        if record is None:
            return bytes(RECORD_BYTES)
        return self._seal(slot, _RECORD.pack(*msgspec.structs.astuple(record)))

    def _seal(self, slot: int, data: bytes) -> bytes:
        return data + xxh3_64_digest(self._identity + data, seed=slot)
