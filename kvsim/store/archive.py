"""A shelf on disk that outlives its process."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import cast

from msgspec.structs import replace

from kvsim.cache.tier import Level
from kvsim.errors import InputError
from kvsim.prefix.tree import EditableTree, Path, clip
from kvsim.store.clock import SteadyClock
from kvsim.store.index import NO_PARENT, Record
from kvsim.store.shelf import Shelf, pages_of
from kvsim.store.slab import Slab
from kvsim.store.spill_files import SpillFiles


class Archive(Shelf):
    """A slot's record is cleared before its page is written, and written after it.

    So a process may die at any moment: the index then lists only whole pages.
    """

    medium: Slab

    def __init__(
        self,
        level: Level,
        page_tokens: int,
        files: SpillFiles,
        tree: EditableTree,
        clock: SteadyClock,
    ) -> None:
        super().__init__(files.slab, page_tokens)
        self._level = level
        self._files = files
        self._tree = tree
        self._clock = clock
        self._records: dict[int, Record] = {}  # with the store's own times
        self._unreleased: set[int] = set()  # free slots that still take up disk space

    def recover(self, now_s: float) -> list[tuple[float, Path]]:
        """Read the index, and return the uses that would leave these pages in a tier, in order."""
        on_disk, spanned = len(self.medium), len(self._files.index)
        records, damaged = self._files.index.read(int(min(spanned, self._level.capacity_pages)))
        records = _shifted(records, self._clock.ahead_s)
        self.corrupt_pages += damaged + max(0, on_disk - spanned)
        self.corrupt_pages += sum(slot >= on_disk for slot in records)
        self._end = int(min(on_disk, spanned, self._level.capacity_pages))
        alive = {
            slot: record
            for slot, record in records.items()
            if slot < self._end and record.is_alive(now_s, self._level.ttl_s)
        }
        uses = sorted(self._uses(alive))
        for slot in self.slots.values():
            last_use_s = min(records[slot].last_use_s, now_s)
            self._records[slot] = replace(records[slot], last_use_s=last_use_s)
        self.medium.checksums = {slot: r.checksum for slot, r in self._records.items()}
        self._write_header()
        self.give_back([slot for slot in range(self._end) if slot not in self._records])
        self.release()
        self._truncate()
        return uses

    def note_use(self, path: Path, depth: int, time_s: float) -> None:
        """Record the pages of a prefix that are here, as last used no earlier than `time_s`."""
        if not depth:
            return
        page_tokens = self.page_tokens
        spelling = self._tree.spell(clip(path, depth), page_tokens)
        scope, keys = cast(tuple[bytes, list[bytes]], spelling)
        pages = pages_of(path, 0, depth, page_tokens)
        changed = {}
        for page, (parent, key) in zip(pages, pairwise([NO_PARENT, *keys]), strict=True):
            if (slot := self.slots.get(page)) is not None:
                old = self._records.get(slot)
                if old is None or old.last_use_s < time_s:
                    changed[slot] = Record(scope, parent, key, time_s, self.medium.checksums[slot])
        self._records |= changed
        with self._writing():
            self._files.index.write(_shifted(changed, -self._clock.ahead_s))

    def take(self, count: int) -> list[int]:
        slots = super().take(count)
        self._unreleased.difference_update(slots)
        with self._writing():
            self._files.index.resize(self._end)
        return slots

    def give_back(self, slots: Sequence[int]) -> None:
        super().give_back(slots)
        self._unreleased.update(slots)
        for slot in slots:
            self._records.pop(slot, None)
            self.medium.checksums.pop(slot, None)
        with self._writing():
            self._files.index.write(dict.fromkeys(slots))

    def release(self) -> None:
        """Return the disk space of the free slots."""
        if self._unreleased:
            self.medium.release(sorted(self._unreleased))
            self._unreleased.clear()
            while self._end - 1 in self._free:
                self._end -= 1
                self._free.remove(self._end)
            self._truncate()

    def check_files(self) -> None:
        """If someone has deleted a file, count its pages as lost and start again."""
        if self._files.exist() or (self.medium.failure and not self.slots):
            return
        self.corrupt_pages += len(self.slots)
        self.discard(list(self.slots))
        self.release()
        try:
            self._files.open()
            self.medium = self._files.slab
            self._write_header()
        except InputError as error:
            self.medium.fail(OSError(0, str(error)))

    def sync(self) -> None:
        with self._writing():
            os.fsync(self.medium.file)
            os.fsync(self._files.index.file)

    def _write_header(self) -> None:
        with self._writing():
            self._files.index.write_header(self._level.ttl_s, self.medium.slot_bytes)

    def _truncate(self) -> None:
        with self._writing():
            self.medium.resize(min(self._end, len(self.medium)))
            self._files.index.resize(self._end)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.medium.fail(error)

    def _uses(self, records: dict[int, Record]) -> Iterator[tuple[float, Path]]:
        """Put the pages that descend from a root in `slots`, and yield each prefix's last use."""
        page_tokens = self.page_tokens
        children: dict[tuple[bytes, bytes], dict[bytes, int]] = defaultdict(dict)
        for slot, record in records.items():
            children[record.scope, record.parent][record.key] = slot
        roots = [children.pop(name) for name in list(children) if name[1] == NO_PARENT]
        stack = [(0, slot) for root in roots for slot in root.values()]
        keys: list[bytes] = []
        chain: list[int] = []
        placed = 0  # how many slots of `chain` are in `slots`
        while stack:
            depth, slot = stack.pop()
            record = records[slot]
            keys[depth:], chain[depth:], placed = [record.key], [slot], min(placed, depth)
            below = children.pop((record.scope, record.key), {}).values()
            stack += [(depth + 1, child) for child in below]
            if all(records[child].last_use_s < record.last_use_s for child in below):
                tokens = len(keys) * page_tokens
                ends = range(page_tokens, tokens + 1, page_tokens)
                path = self._tree.intern(record.scope, keys, ends, tokens)
                pages = pages_of(path, placed * page_tokens, tokens, page_tokens)
                self.slots.update(zip(pages, chain[placed:], strict=True))
                placed = len(chain)
                yield record.last_use_s, path


def _shifted(records: dict[int, Record], by_s: float) -> dict[int, Record]:
    if not by_s:
        return records
    return {slot: replace(r, last_use_s=r.last_use_s + by_s) for slot, r in records.items()}
