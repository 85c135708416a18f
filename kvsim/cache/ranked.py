"""Eviction by a policy's ranks, in place of least recent use."""

from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from math import inf, isnan
from typing import Any

from kvsim.cache import stairs
from kvsim.cache.moves import Stamp
from kvsim.cache.spill import SpillingTier
from kvsim.cache.tier import Tier
from kvsim.prefix.tree import Path

type Rank = tuple[float, int]
type _Tail = tuple[Rank, int, int]


class RankedTier(Tier):
    """The lowest rank leaves first. A token has the highest that any use of it gave, so a parent's
    is never below its child's. `ranks` has them by the order of a use; NaN stands for its time.
    """

    def __init__(self, *arguments: Any, ranks: Sequence[float]) -> None:
        super().__init__(*arguments)
        self._given = ranks
        self._ranks: dict[int, list[tuple[Rank, int]]] = {}  # by strand, a staircase
        # A heap of (at most its rank, -start, strand).
        self._tails: list[_Tail] = []
        self._unspilled: list[tuple[int, _Tail]] = []  # a heap of those set aside, by last use

    def use(
        self, path: Path, depth: int, stamp: Stamp, ttl_s: float | None = None, pin: float = inf
    ) -> None:
        if len(self._tails) + len(self._unspilled) > 2 * len(self._holdings) + 8:
            self._compact()
        order, rank = stamp
        if order < len(self._given) and not isnan(self._given[order]):
            rank = self._given[order]
        for strand, start, end in path:
            if start < depth:
                steps = self._steps(strand)
                tail = steps[0] if steps else None
                stairs.lift(steps, ((rank, order), min(end, depth)))
                if not tail or steps[0][1] > tail[1]:
                    heappush(self._tails, (steps[0][0], -start, strand))
        super().use(path, depth, stamp, ttl_s, pin)

    def trim(self) -> None:
        if self.used_pages + self.reserved_pages <= self.capacity_pages:
            return
        pinned, first_unspilled = [], self._first_unspilled()
        while self._unspilled and self._unspilled[0][0] < first_unspilled:
            heappush(self._tails, heappop(self._unspilled)[1])
        while (
            self._tails
            and (excess := self.used_pages + self.reserved_pages - self.capacity_pages) > 0
        ):
            tail = heappop(self._tails)
            rank, _, strand = tail
            holding, steps = self._holdings.get(strand), self._steps(strand)
            if holding is None:
                del self._ranks[strand]
            elif holding.pins[-1] == holding.end:
                pinned.append(tail)
            elif holding.uses[0][0] >= first_unspilled:
                heappush(self._unspilled, (holding.uses[0][0], tail))
            else:
                if steps[0][0] == rank:
                    floor = steps[1][1] if steps[1:] else 0
                    self.evicted_pages += self._cut_tail(holding, int(excess), floor)
                heappush(self._tails, ((self._steps(strand) or steps)[0][0], *tail[1:]))
        for tail in pinned:
            heappush(self._tails, tail)
        super().trim()

    def _compact(self) -> None:
        """Drop the ranks of strands that have expired."""
        self._ranks = {strand: self._steps(strand) for strand in self._holdings}
        self._tails = [(self._ranks[s][0][0], -h.start, s) for s, h in self._holdings.items()]
        heapify(self._tails)
        self._unspilled.clear()

    def _steps(self, strand: int) -> list[tuple[Rank, int]]:
        """A strand's ranks, less those of tokens that have since left."""
        holding, steps = self._holdings.get(strand), self._ranks.get(strand)
        if holding is None or steps is None:
            steps = self._ranks[strand] = []
        elif steps[0][1] > holding.end:
            while len(steps) > 1 and steps[1][1] >= holding.end:
                del steps[0]
            steps[0] = (steps[0][0], holding.end)
        return steps


class RankedSpillingTier(RankedTier, SpillingTier):
    pass
