"""A shelf on disk that outlives its process."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import pairwise
from pathlib import Path as FilePath
from typing import cast

from kvsim.cache.tier import Tier
from kvsim.errors import InputError
from kvsim.prefix.tree import EditableTree, Path, clip
from kvsim.request import NO_TTL
from kvsim.store.folder import Folder
from kvsim.store.index import NO_PARENT, Index, Record
from kvsim.store.layout import Layout
from kvsim.store.shelf import Shelf, pages_of
from kvsim.store.slab import Slab
from kvsim.units import deadline


class Archive(Shelf):
    """A slot's record is cleared before its page is written, and written after it.

    So a process may die at any moment: the index then lists only whole pages.
    """

    medium: Slab

    def __init__(self, tier: Tier, layout: Layout, parent: FilePath, tree: EditableTree) -> None:
        self.path = parent / f"kv-{layout.identity.hex()}"
        self._layout = layout
        self._tree = tree
        self._records: dict[int, Record] = {}
        self._unreleased: set[int] = set()  # free slots that still take up disk space
        self._files = ExitStack()
        self._folder: Folder | None = None
        super().__init__(tier, self._open())

    def recover(self, now_s: float) -> int:
        """Fill the empty tier from the index, and return the last order of use that this took."""
        on_disk, spanned = len(self.medium), len(self._index)
        records, damaged = self._index.read(int(min(spanned, self.tier.capacity_pages)))
        self.corrupt_pages += damaged + max(0, on_disk - spanned)
        self.corrupt_pages += sum(slot >= on_disk for slot in records)
        self._end = int(min(on_disk, spanned, self.tier.capacity_pages))
        alive = {
            slot: record
            for slot, record in records.items()
            if slot < self._end and now_s < deadline(record.last_use_s, self.tier.ttl_s)
        }
        uses = sorted(self._uses(alive))
        for order, (last_use_s, path) in enumerate(uses, 1):
            self.tier.use(path, path[-1][2], (order, min(last_use_s, now_s)), NO_TTL)
        self._records = {slot: records[slot] for slot in self.slots.values()}
        self.medium.checksums = {slot: r.checksum for slot, r in self._records.items()}
        with self._writing():
            self._index.write_header()
        self.give_back([slot for slot in range(self._end) if slot not in self._records])
        self.release()
        self._truncate()
        return len(uses)

    def note_use(self, path: Path, depth: int, time_s: float) -> None:
        """Record the pages of a prefix that are here, as last used no earlier than `time_s`."""
        if not depth:
            return
        page_tokens = self.tier.page_tokens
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
            self._index.write(changed)

    def take(self, count: int) -> list[int]:
        slots = super().take(count)
        self._unreleased.difference_update(slots)
        with self._writing():
            self._index.resize(self._end)
        return slots

    def give_back(self, slots: Sequence[int]) -> None:
        super().give_back(slots)
        self._unreleased.update(slots)
        for slot in slots:
            self._records.pop(slot, None)
            self.medium.checksums.pop(slot, None)
        with self._writing():
            self._index.write(dict.fromkeys(slots))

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
        files = (self.medium.file, self._index.file)
        if all(os.fstat(file).st_nlink for file in files) or (
            self.medium.failure and not self.slots
        ):
            return
        self.corrupt_pages += len(self.slots)
        self.discard(list(self.slots))
        self.release()
        try:
            self.medium = self._open()
            self._index.write_header()
        except (InputError, OSError) as error:
            self.medium.fail(OSError(0, str(error)))

    def sync(self) -> None:
        with self._writing():
            os.fsync(self.medium.file)
            os.fsync(self._index.file)

    def close(self) -> None:
        self._files.close()

    def _open(self) -> Slab:
        with ExitStack() as files:
            if not (self._folder and self._folder.exists()):
                self._folder = files.enter_context(closing(Folder(self.path)))
            try:
                slab = files.enter_context(closing(Slab(self._folder, self._layout.page_bytes)))
                index = files.enter_context(closing(Index(self._folder, self._layout.identity)))
            except OSError as error:
                raise InputError(f"{self.path}: {error.strerror}; choose another path") from None
            self._files.push(files.pop_all())
        self._index = index
        return slab

    def _truncate(self) -> None:
        with self._writing():
            self.medium.resize(min(self._end, len(self.medium)))
            self._index.resize(self._end)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.medium.fail(error)

    def _uses(self, records: dict[int, Record]) -> Iterator[tuple[float, Path]]:
        """Put the pages that descend from a root in `slots`, and yield each prefix's last use."""
        page_tokens = self.tier.page_tokens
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
