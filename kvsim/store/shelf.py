"""The bytes of tiers: which slot of a pool or slab has each page, and how pages follow moves."""

from collections.abc import Mapping, Sequence
from heapq import heappop, heappush
from itertools import compress, product, repeat

from kvsim.cache.moves import Listener, Spill
from kvsim.cache.tier import Level, Tier
from kvsim.prefix.tree import Path
from kvsim.store.pool import Pool
from kvsim.store.slab import Slab

type Page = tuple[int, int]
"""(strand, pages before it in the prompt). As in the cache, a page goes with its first token."""


def pages_of(path: Path, start: int, end: int, page_tokens: int) -> list[Page]:
    """The pages of a path that begin between two tokens."""
    pages: list[Page] = []
    for strand, low, high in path:
        indices = range(-(-max(low, start) // page_tokens), -(-min(high, end) // page_tokens))
        pages += zip(repeat(strand), indices)
    return pages


def transfer(
    source: Pool | Slab, sources: Sequence[int], target: Pool | Slab, targets: Sequence[int]
) -> list[bool]:
    """Copy slots to slots, and say of each whether it arrived intact."""
    if isinstance(source, Slab):
        assert isinstance(target, Pool)
        return source.read(sources, target, targets)
    if isinstance(target, Slab):
        return target.write(source, sources, targets)
    source.copy_to(sources, target, targets)
    return [True] * len(sources)


class Shelf:
    """Follows a tier. A page that it could not write or read stays missing until it comes again."""

    def __init__(self, medium: Pool | Slab, page_tokens: int) -> None:
        self.medium = medium
        self.page_tokens = page_tokens
        self.slots: dict[Page, int] = {}
        self.corrupt_pages = 0
        # The tier's, which wait for `sweep`: a spill on its way may still need their bytes.
        self.drops: list[tuple[int, int, int]] = []
        self._free: set[int] = set()
        # Low slots first keeps runs long and files short. Those from `_end` on no longer count.
        self._heap: list[int] = []
        self._end = 0

    def sweep(self) -> None:
        """Carry out the tier's drops."""
        for drop in self.drops:
            self.discard(pages_of((drop,), 0, drop[2], self.page_tokens))
        self.drops.clear()

    def missing(self, path: Path, depth: int) -> list[Page]:
        self.sweep()
        pages = pages_of(path, 0, depth, self.page_tokens)
        return [page for page in pages if page not in self.slots]

    def add(self, pages: Sequence[Page]) -> list[int]:
        """Give the pages slots, for the caller to write."""
        slots = self.take(len(pages))
        self.slots.update(zip(pages, slots, strict=True))
        return slots

    def fetch(self, pages: Sequence[Page], *sources: Shelf) -> int:
        """Copy the pages that are missing here, and return how many arrived.

        A spill can pass straight through a full tier, so its bytes may still be further up.
        """
        before = len(self.slots)
        for source in sources:
            pages = [page for page in pages if page not in self.slots]
            self.slots |= self.receive([page for page in pages if page in source.slots], source)
        return len(self.slots) - before

    def receive(self, pages: Sequence[Page], source: Shelf) -> dict[Page, int]:
        """Copy pages that `source` has into free slots, which are then the caller's."""
        if not pages:
            return {}
        slots = self.take(len(pages))
        intact = transfer(source.medium, [source.slots[p] for p in pages], self.medium, slots)
        arrived = dict(compress(zip(pages, slots, strict=True), intact))
        if len(arrived) < len(slots):
            self.give_back(sorted(set(slots).difference(arrived.values())))
            if isinstance(source.medium, Slab):
                source.corrupt_pages += len(pages) - len(arrived)
                source.discard([page for page in pages if page not in arrived])
        return arrived

    def discard(self, pages: Sequence[Page]) -> None:
        self.give_back([self.slots.pop(page) for page in pages if page in self.slots])

    def take(self, count: int) -> list[int]:
        slots = [heappop(self._heap) for _ in range(min(count, len(self._free)))]
        self._free.difference_update(slots)
        if not self._free:
            self._heap.clear()
        start, self._end = self._end, self._end + count - len(slots)
        return [*slots, *range(start, self._end)]

    def give_back(self, slots: Sequence[int]) -> None:
        self._free.update(slots)
        for slot in slots:
            heappush(self._heap, slot)


class Mover(Listener):
    """Carries out spills and drops. `shelves` has one for the `place` of each tier."""

    holds_bytes = True

    def __init__(self, levels: Sequence[Level], shelves: Mapping[tuple[int, int], Shelf]) -> None:
        self.shelves = shelves
        self._levels = levels

    def dropped(self, tier: Tier, strand: int, start: int, end: int) -> None:
        self.shelves[tier.place].drops.append((strand, start, end))

    def copy_down(self, tier: Tier, spill: Spill, top: int = 0) -> int:
        """Fetch what the tier below lacks from the levels `top` to this, and say how many pages."""
        assert tier.spills
        (level, first), below = tier.place, tier.spills.below
        workers = range(first, first + self._levels[level].shared_by)
        places = product(range(level, top - 1, -1), workers)
        sources = [self.shelves[place] for place in places if place in self.shelves]
        shelf = self.shelves[below.place]
        return shelf.fetch(shelf.missing(spill.path, below.depth(spill.path)), *sources)
