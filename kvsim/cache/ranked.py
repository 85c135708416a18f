"""Eviction by a policy's ranks, in place of least recent use."""

from collections.abc import Mapping
from heapq import heappop, heappush
from math import inf
from typing import Any

from kvsim.cache import stairs
from kvsim.cache.moves import Stamp
from kvsim.cache.spill import SpillingTier
from kvsim.cache.tier import Tier
from kvsim.prefix.tree import Path


class RankedTier(Tier):
    """The lowest rank leaves first. A token has the highest that any use of it gave, so a parent's
    is never below its child's. `ranks` has them by the order of a use; one without has its time.
    """

    def __init__(self, *arguments: Any, ranks: Mapping[int, float]) -> None:
        super().__init__(*arguments)
        self._given = ranks
        self._ranks: dict[int, list[tuple[float, int]]] = {}  # by strand, a staircase
        self._tails: list[
            tuple[float, int, int]
        ] = []  # a heap of (at most its rank, -start, strand)

    def use(self, path: Path, depth: int, stamp: Stamp, ttl_s: float | None = None) -> None:
        rank = self._given.get(*stamp)
        for strand, start, end in path:
            if start < depth:
                steps = self._steps(strand)
                lowest = steps[0][0] if steps else inf
                stairs.lift(steps, (rank, min(end, depth)))
                if steps[0][0] < lowest:
                    heappush(self._tails, (steps[0][0], -start, strand))
        super().use(path, depth, stamp, ttl_s)

    def trim(self) -> None:
        pinned = []
        while (excess := self.used_pages + self.reserved_pages - self.capacity_pages) > 0:
            tail = heappop(self._tails)
            rank, _, strand = tail
            holding, steps = self._holdings.get(strand), self._steps(strand)
            if holding is None:
                del self._ranks[strand]
            elif holding.pins[-1] == holding.end:
                pinned.append(tail)
            else:
                if steps[0][0] == rank:
                    end = (self.pages(holding.end) - int(excess)) * self.page_tokens
                    self.evicted_pages += self._cut_tail(
                        holding, max(end, steps[1][1] if steps[1:] else 0)
                    )
                heappush(self._tails, ((self._steps(strand) or steps)[0][0], *tail[1:]))
        for tail in pinned:
            heappush(self._tails, tail)

    def _steps(self, strand: int) -> list[tuple[float, int]]:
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
