"""The caches of one worker or many: their tiers, and a manager for each."""

from array import array
from collections.abc import Sequence
from itertools import batched, count
from math import inf, nan

from kvsim.cache.causes import History
from kvsim.cache.eviction import Policy
from kvsim.cache.hierarchy import Hierarchy
from kvsim.cache.manager import CacheManager
from kvsim.cache.moves import Lease, Listener
from kvsim.cache.spill import SpillQueue
from kvsim.cache.tier import Level, Tier
from kvsim.prefix.uses import Uses
from kvsim.rules.book import RuleBook
from kvsim.rules.ledger import Ledger
lazy from kvsim.cache.ranked import Ranking


class FleetCache:
    """`tiers` has them by level, then by device. Misses are explained if `uses` is given."""

    def __init__(
        self,
        levels: Sequence[Level],
        page_tokens: int,
        book: RuleBook,
        listener: Listener,
        workers: int = 1,
        uses: Uses | None = None,
        policy: Policy | None = None,
        write_policy: str = "write_back",
        offloads_replies: bool = True,
    ) -> None:
        self.book, self.listener, self.policy = book, listener, policy
        self.offloads_replies = offloads_replies
        self.orders = count(1)  # of stamps
        self.tiers: list[list[Tier]] = [[] for _ in levels]
        self._levels = levels
        self._ranks = array("d")  # by the order of an admission
        for number, level in reversed(list(enumerate(levels))):
            for first in range(0, workers, level.shared_by):
                spills = self._spill_queue(number, first, write_policy)
                ranking = Ranking(self._ranks) if policy else None
                tier = Tier(level, page_tokens, listener, (number, first), spills, ranking)
                self.tiers[number].append(tier)
        self.caches = [
            Hierarchy([self._tier_of(worker, number) for number in range(len(levels))])
            for worker in range(workers)
        ]
        self.history = History(self.caches, uses, listener) if uses else None
        self._ledgers = [anywhere := Ledger()]
        self.managers: list[CacheManager] = []
        for group in batched(range(workers), levels[-1].shared_by, strict=False):
            self._ledgers.append(ledger := Ledger(anywhere))
            self.managers += [CacheManager(self, worker, ledger, group) for worker in group]

    def rank(self, lease: Lease) -> None:
        assert self.policy
        order, now_s = lease.stamp
        self._ranks.extend([nan] * (order - len(self._ranks)))
        self._ranks.append(self.policy.rank(lease.request, now_s))

    def forget(self, strands: Sequence[int]) -> None:
        """No request will use these again."""
        if self.history:
            self.history.forget(strands)
        if self.policy:
            self.policy.forget(strands)
        dead = set(strands)
        for ledger in self._ledgers:
            ledger.forget(dead)
        for vram in self.tiers[0]:
            vram.forget(dead)

    def _tier_of(self, worker: int, number: int) -> Tier:
        return self.tiers[number][worker // self._levels[number].shared_by]

    def _spill_queue(self, number: int, worker: int, write_policy: str) -> SpillQueue | None:
        if number + 1 == len(self._levels):
            return None
        level = self._levels[number]
        share = level.spill_watermark if write_policy == "write_back" else 0
        limit = 0 if write_policy == "second_use" and not number else inf
        return SpillQueue(
            self._tier_of(worker, number + 1), share and share * level.capacity_pages, limit
        )
