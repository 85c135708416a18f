"""A store's tiers: the simulator's cache manager decides, and the bytes follow at once."""

from collections import Counter
from collections.abc import Sequence
from itertools import filterfalse, takewhile

from torch import Tensor

from kvsim.cache.fleet import FleetCache
from kvsim.cache.moves import Spill
from kvsim.cache.tier import Level, Tier
from kvsim.prefix.tree import EditableTree, Path, clip
from kvsim.request import NO_TTL, Request
from kvsim.rules.book import RuleBook
from kvsim.store.archive import Archive
from kvsim.store.clock import SteadyClock
from kvsim.store.pool import Pool
from kvsim.store.shelf import Mover, Shelf, pages_of
from kvsim.store.spill_files import SpillFiles


class Storage(Mover):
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
        self.pool = pools[0]
        self.spilled_pages = Counter[str]()
        self.tree = EditableTree()
        self._page_tokens = page = self.pool.layout.page_tokens
        self.archive = Archive(levels[-1], page, files, self.tree, clock) if files else None
        shelves = [*(Shelf(pool, page) for pool in pools), *filter(None, [self.archive])]
        super().__init__(levels, {(number, 0): shelf for number, shelf in enumerate(shelves)})
        self.by_name = {level.name: shelf for level, shelf in zip(levels, shelves, strict=True)}
        self._unsure: set[int] = set()  # strands that no tier may hold any more
        self._top = 0  # the first level that may be touched
        cache = FleetCache(levels, page, RuleBook("vllm", page, recompute_last_token=False), self)
        self._manager, self._tiers = cache.managers[0], cache.caches[0].tiers
        for last_use_s, path in self.archive.recover(now_s := clock()) if self.archive else ():
            stamp = (next(cache.orders), min(last_use_s, now_s))
            self._tiers[-1].use(path, path[-1][2], stamp, NO_TTL)

    def put(
        self, scope: bytes, keys: Sequence[bytes], parts: Sequence[Tensor], now_s: float
    ) -> int:
        """Store as many leading pages as VRAM holds, and return how many that is."""
        (path, depth), vram = self._intern(scope, keys, now_s), self.by_name["vram"]
        self._serve(path, depth, now_s)
        if pages := vram.missing(path, depth):
            self.pool.scatter(parts, [index for _, index in pages], vram.add(pages))
        return depth // self._page_tokens

    def get(
        self, scope: bytes, keys: Sequence[bytes], now_s: float
    ) -> tuple[list[int], dict[str, int]]:
        """Bring the longest cached prefix to VRAM. Return its slots, and its pages by tier."""
        (path, _), vram = self._intern(scope, keys, now_s), self.by_name["vram"]
        pages = pages_of(path, 0, self._manager.cache.depth(path), self._page_tokens)
        lost = iter(pages)
        for shelf in self.by_name.values():
            lost = filterfalse(shelf.slots.__contains__, lost)
        del pages[next(lost, (0, len(pages)))[1] :]
        self._serve(path, len(pages) * self._page_tokens, now_s)
        vram.sweep()
        held, by_tier = 0, {}
        for name, shelf in self.by_name.items():
            if shelf is not vram:
                vram.fetch(pages[held:], shelf)
            if more := len(list(takewhile(vram.slots.__contains__, pages[held:]))):
                held, by_tier[name] = held + more, more
        return [vram.slots[page] for page in pages[:held]], by_tier

    def tend(self, now_s: float, top: int = 0) -> None:
        """Spill, expire and free what is due, from the level `top` down."""
        self._top = top
        if self.archive:
            self.archive.check_files()
        for tier in self._tiers[top:]:
            tier.tend(now_s)
        for shelf in self.by_name.values():
            shelf.sweep()
        if self.archive:
            self.archive.release()
        for strand in self._unsure:
            if not any(strand in tier for tier in self._tiers):
                self.tree.forget(strand)
        self._unsure.clear()

    def flush(self, now_s: float) -> None:
        """Copy everything to the slowest tier."""
        self.tend(now_s)
        for tier in self._tiers:
            while tier.spills and tier.spills.backlog:
                tier.spill_next(now_s)
        self.tend(now_s)
        if self.archive:
            self.archive.sync()

    def offload(self, now_s: float) -> None:
        """Flush, and empty the other tiers."""
        self.flush(now_s)
        for tier in self._tiers[:-1]:
            tier.grow(int(tier.capacity_pages))
            tier.reserve(-int(tier.capacity_pages))
        self.tend(now_s)

    def check_invariants(self) -> None:
        """What holds after `tend`, while no file has failed."""
        for tier, shelf in zip(self._tiers, self.by_name.values(), strict=True):
            tier.check_invariants()
            assert len(set(shelf.slots.values())) == len(shelf.slots) == tier.used_pages
            assert all(slot < tier.capacity_pages for slot in shelf.slots.values())

    def dropped(self, tier: Tier, strand: int, start: int, end: int) -> None:
        super().dropped(tier, strand, start, end)
        self._unsure.add(strand)

    def landed(self, tier: Tier, spill: Spill, pages: int, now_s: float) -> None:
        assert tier.spills
        name = self._levels[tier.place[0] + 1].name
        self.spilled_pages[name] += self.copy_down(tier, spill, self._top)
        if self.by_name[name] is self.archive:
            depth = min(spill.depth, tier.spills.below.depth(spill.path))
            self.archive.note_use(spill.path, depth, spill.stamp[1])
            if self.archive.medium.failure:
                tier.spills.ttl_below_s = 0  # nothing would survive there, so nothing more is sent

    def _intern(self, scope: bytes, keys: Sequence[bytes], now_s: float) -> tuple[Path, int]:
        """A prompt's path, as far as VRAM could hold it, and its tokens."""
        self.tend(now_s)
        page = self._page_tokens
        depth = len(keys := keys[: len(self.pool.rows)]) * page
        path = self.tree.intern(scope, list(keys), range(page, depth + 1, page), depth)
        self._unsure.update([strand for strand, _, _ in path])
        return path, depth

    def _serve(self, path: Path, depth: int, now_s: float) -> None:
        """Make a prefix the newest in every tier, with room for it in VRAM."""
        if depth:
            if self.archive:
                self.archive.note_use(path, depth, now_s)
            request = Request(0, now_s, depth, 0, depth, self._page_tokens, path=clip(path, depth))
            request.marks, request.stored_tokens = [(depth, NO_TTL)], depth
            self._manager.serve(request, now_s)
