"""Carries out a replay's moves in the store, and checks and times them."""

from collections.abc import Mapping, Sequence
from copy import copy
from time import perf_counter

from msgspec import Struct

from kvsim.cache.moves import Lease, Read, Spill
from kvsim.cache.tier import Tier
from kvsim.live.sources import Source
from kvsim.prefix.tree import Path
from kvsim.sim.link import move_s
from kvsim.sim.setup import Setup, TierSpec
from kvsim.store.shelf import Mover, Page, Shelf, pages_of


class Traffic(Struct):
    """Transfers in one direction. Times are each transfer's own, without any wait for a device."""

    transfers: int = 0
    size_bytes: int = 0
    measured_s: float = 0.0
    simulated_s: float = 0.0


class FirstToken(Struct):
    """What a request's first token waited for, from its first `lease` on."""

    lease: Lease
    load_s: float = 0.0
    prefill_s: float | None = None  # if a model ran it
    reached: bool = False


class LiveMover(Mover):
    """`sources` has one for every worker."""

    def __init__(
        self, setup: Setup, shelves: Mapping[tuple[int, int], Shelf], sources: Sequence[Source]
    ) -> None:
        super().__init__(setup.tiers, shelves)
        self.loads = {spec.name: Traffic() for spec in setup.tiers[1:]}
        self.spills = {spec.name: Traffic() for spec in setup.tiers[1:]}
        self.verified_bytes = 0
        self.corrupt_blocks = 0
        self.first_tokens: dict[int, FirstToken] = {}  # by id(request)
        self._setup = setup
        self._sources = sources
        self._arrived: dict[int, dict[Page, int]] = {}  # by lease: slots loaded for it alone

    def load(self, tier: Tier, vram: Tier, lease: Lease, read: Read, now_s: float) -> float:
        target, shelf = self.shelves[vram.place], self.shelves[tier.place]
        pages = pages_of(lease.request.path, read.start, read.end, self._setup.page_tokens)
        target.sweep()
        start_s = perf_counter()
        arrived = target.receive([page for page in pages if page in shelf.slots], shelf)
        elapsed_s = perf_counter() - start_s
        matches = self._sources[lease.worker].matches
        right = {page: slot for page, slot in arrived.items() if matches(page, slot)}
        target.give_back([slot for page, slot in arrived.items() if page not in right])
        self._arrived.setdefault(lease.stamp[0], {}).update(right)
        self.verified_bytes += len(right) * self._setup.page_bytes
        self.corrupt_blocks += len(pages) - len(right)
        if not (token := self._first_token(lease)).reached:
            token.load_s += elapsed_s
        if now_s >= self._setup.warmup_s:
            source = self._setup.tiers[read.level]
            self._count(
                self.loads[source.name], len(arrived), elapsed_s, source, self._setup.tiers[0]
            )
        return now_s

    def landed(self, tier: Tier, spill: Spill, pages: int, now_s: float) -> None:
        start_s = perf_counter()
        moved = self.copy_down(tier, spill)
        elapsed_s = perf_counter() - start_s
        if now_s >= self._setup.warmup_s:
            source, target, *_ = self._setup.tiers[tier.place[0] :]
            self._count(self.spills[target.name], moved, elapsed_s, source, target)

    def wrote(self, vram: Tier, lease: Lease, path: Path, depth: int) -> None:
        """Pages that were loaded join the cache. The rest, lost ones included, are computed."""
        shelf, token = self.shelves[vram.place], self._first_token(lease)
        shelf.sweep()
        arrived = self._arrived.pop(lease.stamp[0], {})
        shelf.give_back([arrived.pop(page) for page in list(arrived) if page in shelf.slots])
        shelf.slots.update(arrived)
        first = lease.published and not token.reached
        elapsed_s = self._sources[lease.worker].write(shelf, path, depth, lease if first else None)
        if first:
            token.prefill_s, token.reached = elapsed_s, True

    def _first_token(self, lease: Lease) -> FirstToken:
        if (key := id(lease.request)) not in self.first_tokens:
            # A copy keeps the request alive, and so its id unique, after the lease has retired.
            self.first_tokens[key] = FirstToken(copy(lease))
        return self.first_tokens[key]

    def _count(
        self, traffic: Traffic, pages: int, elapsed_s: float, source: TierSpec, target: TierSpec
    ) -> None:
        if size_bytes := pages * self._setup.page_bytes:
            traffic.transfers += 1
            traffic.size_bytes += size_bytes
            traffic.measured_s += elapsed_s
            traffic.simulated_s += move_s(size_bytes, source, target)
