"""Builds the tiers and workers of a set-up, and wires them together."""

from array import array
from collections.abc import Sequence
from functools import partial
from math import nan

from simpy import Environment

from kvsim.cache.hierarchy import Cache
from kvsim.cache.spill import SpillingTier
from kvsim.cache.tier import Tier
from kvsim.errors import InputError
from kvsim.manager.causes import History
from kvsim.manager.lease import Lease
from kvsim.manager.manager import Manager
from kvsim.prefix.uses import Uses
from kvsim.rules.ledger import Ledger
from kvsim.sim.engine import Engine
from kvsim.sim.eviction import LikelyReuse
from kvsim.sim.keeper import Keeper
from kvsim.sim.setup import Setup
from kvsim.sim.worker import InstantWorker, OnFinish, Worker


class Fleet:
    def __init__(self, env: Environment, setup: Setup, uses: Uses, on_finish: OnFinish) -> None:
        self._history = History(uses)
        self._policy = setup.eviction() if setup.eviction else None
        self._ranks = array("d")  # by the order of an admission
        self.keepers = self._build_tiers(env, setup)  # by level, then by device
        self._anywhere = Ledger()
        self._ledgers = [Ledger(self._anywhere) for _ in self.keepers[-1]]
        self.workers = [self._build_worker(env, setup, n, on_finish) for n in range(setup.workers)]

    def forget(self, strands: Sequence[int]) -> None:
        """No request will use these again."""
        self._history.forget(strands)
        if isinstance(self._policy, LikelyReuse):
            self._policy.forget(strands)
        dead = set(strands)
        for ledger in (self._anywhere, *self._ledgers):
            ledger.forget(dead)
        for keeper in self.keepers[0]:
            keeper.tier.forget(dead)

    def _build_tiers(self, env: Environment, setup: Setup) -> list[list[Keeper]]:
        levels: list[list[Keeper]] = []
        for spec in reversed(setup.tiers):
            keepers = []
            for first in range(0, setup.workers, spec.shared_by):
                below = _keeper_of(levels[-1], first) if levels else None
                number = len(levels) * setup.workers + first
                keepers.append(Keeper(env, number, setup, spec, below, self._ranks))
            levels.append(keepers)
        return levels[::-1]

    def _build_worker(
        self, env: Environment, setup: Setup, number: int, on_finish: OnFinish
    ) -> Worker:
        keepers = [_keeper_of(level, number) for level in self.keepers]
        cache, size = Cache([keeper.tier for keeper in keepers]), setup.tiers[-1].shared_by
        first = number - number % size
        group = range(first, min(first + size, setup.workers))
        manager = Manager(cache, setup.book, self._history, self._ledgers[number // size], group)
        if self._policy or setup.write_policy == "second_use":
            manager.on_admit = partial(self._admitted, cache.vram)
        manager.offloads_replies = setup.offloads_replies
        if not setup.step_time:
            return InstantWorker(manager, keepers, on_finish)
        engine = Engine(manager, keepers, on_finish, env, setup)
        self._history.catch_up[number] = keepers[0].catch_up = engine.catch_up
        return engine

    def _admitted(self, vram: Tier, lease: Lease) -> None:
        order, now_s = lease.stamp
        if self._policy:
            self._ranks.extend([nan] * (order - len(self._ranks)))
            rank = self._policy.rank(lease.request, now_s)
            try:
                self._ranks.append(rank)
            except TypeError:
                raise InputError(f"eviction: the policy gave {rank!r}; return a number") from None
        if isinstance(vram, SpillingTier) and not vram.usual_limit and lease.read_tokens:
            vram.limits[order] = lease.read_tokens


def _keeper_of(level: list[Keeper], worker: int) -> Keeper:
    return level[worker // level[0].spec.shared_by]
