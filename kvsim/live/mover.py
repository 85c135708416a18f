"""Carries out a replay's moves in the store, and checks and times them."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from time import perf_counter

from msgspec import Struct

from kvsim.cache.moves import Read, Spill
from kvsim.live.sources import Source
from kvsim.manager.lease import Lease
from kvsim.prefix.tree import Path
from kvsim.sim.device import move_s
from kvsim.sim.keeper import Keeper
from kvsim.sim.replay import Replay
from kvsim.sim.setup import Setup, TierSpec
from kvsim.store.shelf import Page, Shelf, pages_of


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


class Mover:
    """`shelves` has one for every keeper, and `sources` one for every worker."""

    def __init__(
        self,
        replay: Replay,
        setup: Setup,
        shelves: Mapping[Keeper, Shelf],
        sources: Sequence[Source],
    ) -> None:
        self.loads = {spec.name: Traffic() for spec in setup.tiers[1:]}
        self.spills = {spec.name: Traffic() for spec in setup.tiers[1:]}
        self.verified_bytes = 0
        self.corrupt_blocks = 0
        self.first_tokens: dict[int, FirstToken] = {}  # by id(request)
        self._setup = setup
        self._shelves = shelves
        self._sources = sources
        self._vram = [shelves[keeper] for keeper in replay.keepers[0]]
        self._arrived: dict[int, dict[Page, int]] = {}  # by lease: slots loaded for it alone
        for worker in replay.workers:
            worker.manager.on_write = self._write
        feeders: dict[Keeper, list[Shelf]] = {keeper: [shelves[keeper]] for keeper in shelves}
        for level in replay.keepers:
            for keeper in level:
                keeper.on_load = partial(self._load, keeper)
                if keeper.below:
                    keeper.on_spill = partial(self._spill, keeper, feeders[keeper])
                    feeders[keeper.below] += feeders[keeper]

    def _load(self, keeper: Keeper, lease: Lease, read: Read, now_s: float) -> None:
        vram, shelf = self._vram[lease.worker], self._shelves[keeper]
        pages = pages_of(lease.request.path, read.start, read.end, self._setup.page_tokens)
        vram.sweep()
        start_s = perf_counter()
        arrived = vram.receive([page for page in pages if page in shelf.slots], shelf)
        elapsed_s = perf_counter() - start_s
        matches = self._sources[lease.worker].matches
        right = {page: slot for page, slot in arrived.items() if matches(page, slot)}
        vram.give_back([slot for page, slot in arrived.items() if page not in right])
        self._arrived.setdefault(lease.stamp[0], {}).update(right)
        self.verified_bytes += len(right) * self._setup.page_bytes
        self.corrupt_blocks += len(pages) - len(right)
        if not (token := self._first_token(lease)).reached:
            token.load_s += elapsed_s
        if now_s >= self._setup.warmup_s:
            route = (keeper.spec, self._setup.tiers[0])
            self._count(self.loads[keeper.spec.name], len(arrived), elapsed_s, *route)

    def _spill(self, keeper: Keeper, feeders: Sequence[Shelf], spill: Spill, now_s: float) -> None:
        assert keeper.below
        below = self._shelves[keeper.below]
        pages = below.missing(spill.path, below.tier.depth(spill.path))
        start_s = perf_counter()
        moved = below.fetch(pages, *feeders)
        elapsed_s = perf_counter() - start_s
        if now_s >= self._setup.warmup_s:
            route = (keeper.spec, keeper.below.spec)
            self._count(self.spills[keeper.below.spec.name], moved, elapsed_s, *route)

    def _write(self, lease: Lease, path: Path, depth: int) -> None:
        """Pages that were loaded join the cache. The rest, lost ones included, are computed."""
        vram, token = self._vram[lease.worker], self._first_token(lease)
        vram.sweep()
        arrived = self._arrived.pop(lease.stamp[0], {})
        vram.give_back([arrived.pop(page) for page in list(arrived) if page in vram.slots])
        vram.slots.update(arrived)
        first = lease.published and not token.reached
        elapsed_s = self._sources[lease.worker].write(vram, path, depth, lease if first else None)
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
