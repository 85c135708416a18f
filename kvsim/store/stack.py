"""A store's tiers: the cache decides, and each move is carried out before the next decision."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import count, filterfalse, takewhile

from torch import Tensor

from kvsim.cache.hierarchy import Cache
from kvsim.cache.moves import Spill, Stamp
from kvsim.cache.spill import SpillingTier
from kvsim.cache.tier import Tier
from kvsim.prefix.tree import EditableTree, Path
from kvsim.request import NO_TTL
from kvsim.store.archive import Archive
from kvsim.store.clock import SteadyClock
from kvsim.store.levels import Level
from kvsim.store.pool import Pool
from kvsim.store.shelf import Page, Shelf, pages_of
from kvsim.store.spill_files import SpillFiles


class Stack:
    """Only bookkeeping, which a new one over the same memory and files can replace.

    It is not safe from several threads. Every call takes the time, which must not go back.
    """

    def __init__(
        self,
        levels: Sequence[Level],
        pools: Sequence[Pool],
        files: SpillFiles | None,
        clock: SteadyClock,
    ) -> None:
        self.names = [level.name for level in levels]
        self.spilled_pages = Counter[str]()
        self.tree = EditableTree()
        self.pool = pools[0]
        self._page_tokens = self.pool.layout.page_tokens
        self._unsure: set[int] = set()  # strands that no tier may hold any more
        self._top = 0  # the first level that may be touched
        tiers: list[Tier] = []
        for number, level in reversed(list(enumerate(levels))):
            size = (level.capacity_pages, self._page_tokens, level.ttl_s)
            land = partial(self._land, number)
            tiers.insert(0, SpillingTier(*size, 1.0, tiers[0], land) if tiers else Tier(*size))
        self._cache = Cache(tiers)
        self.archive = Archive(tiers[-1], files, self.tree, clock) if files else None
        self.shelves = [*map(Shelf, tiers, pools), *filter(None, [self.archive])]
        for shelf in self.shelves:
            shelf.dropped_strands = self._unsure
        self._orders = count(1 + (self.archive.recover(clock()) if self.archive else 0))

    def put(
        self, scope: bytes, keys: Sequence[bytes], parts: Sequence[Tensor], now_s: float
    ) -> int:
        """Store as many leading pages as VRAM holds, and return how many that is."""
        vram = self.shelves[0]
        path, depth = self._intern(scope, keys, now_s)
        stamp, reserved = self._make_room(path, depth, now_s)
        if pages := vram.missing(path, depth):
            self.pool.scatter(parts, [index for _, index in pages], vram.add(pages))
        self._keep(path, depth, stamp, reserved)
        return depth // self._page_tokens

    def load(
        self, scope: bytes, keys: Sequence[bytes], now_s: float
    ) -> tuple[list[int], dict[str, int]]:
        """Bring the longest cached prefix to VRAM. Return its slots, and its pages by tier."""
        vram, *lower = self.shelves
        path, depth = self._intern(scope, keys, now_s)
        pages = pages_of(path, 0, min(depth, self._cache.depth(path)), self._page_tokens)
        lost = iter(pages)
        for shelf in self.shelves:
            lost = filterfalse(shelf.slots.__contains__, lost)
        del pages[next(lost, (0, len(pages)))[1] :]
        stamp, reserved = self._make_room(path, depth := len(pages) * self._page_tokens, now_s)
        vram.sweep()
        ends = [self._held(pages)]
        for shelf in lower:
            vram.fetch(pages, shelf)
            ends.append(self._held(pages))
        self._keep(path, depth, stamp, reserved)
        by_tier = zip(self.names, [0, *ends], ends, strict=False)
        slots = [vram.slots[page] for page in pages[: ends[-1]]]
        return slots, {name: end - start for name, start, end in by_tier if end > start}

    def tend(self, now_s: float, top: int = 0) -> None:
        """Spill, expire and free what is due, from the level `top` down."""
        self._top = top
        if self.archive:
            self.archive.check_files()
        for tier in self._cache.tiers[top:]:
            tier.tend(now_s)
        for shelf in self.shelves:
            shelf.sweep()
        if self.archive:
            self.archive.release()
        for strand in self._unsure:
            if not any(tier.holds(strand) for tier in self._cache.tiers):
                self.tree.forget(strand)
        self._unsure.clear()

    def flush(self, now_s: float) -> None:
        """Copy everything to the slowest tier."""
        self.tend(now_s)
        for tier in self._cache.tiers:
            if isinstance(tier, SpillingTier):
                tier.spill_all(now_s)
        self.tend(now_s)
        if self.archive:
            self.archive.sync()

    def offload(self, now_s: float) -> None:
        """Flush, and empty the other tiers."""
        self.flush(now_s)
        for tier in self._cache.tiers[:-1]:
            tier.reserve(int(tier.capacity_pages))
            tier.trim()
            tier.reserve(-int(tier.capacity_pages))
        self.tend(now_s)

    def _intern(self, scope: bytes, keys: Sequence[bytes], now_s: float) -> tuple[Path, int]:
        """A prompt's path, and how many of its tokens VRAM could hold."""
        self.tend(now_s)
        page = self._page_tokens
        depth = len(keys := keys[: len(self.pool.rows)]) * page
        path = self.tree.intern(scope, list(keys), range(page, depth + 1, page), depth)
        return path, depth

    def _make_room(self, path: Path, depth: int, now_s: float) -> tuple[Stamp, int]:
        """Renew a prefix and make room for it in VRAM, which then keeps the pages that came."""
        vram, stamp = self._cache.vram, (next(self._orders), now_s)
        self._cache.renew_copies(path, depth, stamp)
        if self.archive:
            self.archive.note_use(path, depth, now_s)
        # The part that is here becomes the newest, so everything else leaves before it.
        if held := min(vram.depth(path), depth):
            vram.use(path, held, stamp)
        vram.reserve(reserved := vram.pages(depth - held))
        vram.tend(now_s)
        return stamp, reserved

    def _keep(self, path: Path, depth: int, stamp: Stamp, reserved: int) -> None:
        vram, pages = self._cache.vram, pages_of(path, 0, depth, self._page_tokens)
        vram.reserve(-reserved)
        self.shelves[0].discard(pages[(whole := self._held(pages)) :])
        if whole:
            vram.use(path, whole * self._page_tokens, stamp, NO_TTL)
        self._unsure.update(strand for strand, _, _ in path)

    def _held(self, pages: Sequence[Page]) -> int:
        """How many leading pages VRAM has."""
        return len(list(takewhile(self.shelves[0].slots.__contains__, pages)))

    def _land(self, number: int, spill: Spill, now_s: float) -> None:
        tier, below = self.shelves[number].tier, self.shelves[number + 1]
        assert isinstance(tier, SpillingTier)
        tier.finish_spill(spill)
        below.tier.tend(now_s)
        depth = min(spill.depth, below.tier.depth(spill.path))
        pages = below.missing(spill.path, depth)
        self.spilled_pages[self.names[number + 1]] += below.fetch(
            pages, *self.shelves[self._top : number + 1][::-1]
        )
        if below is self.archive:
            self.archive.note_use(spill.path, depth, spill.stamp[1])
            if self.archive.medium.failure:
                tier.ttl_below_s = 0  # nothing would survive there, so nothing more is sent
