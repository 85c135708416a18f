"""Eviction by a policy's ranks, in place of least recent use."""

from collections.abc import Mapping, Sequence
from heapq import heapify, heappop, heappush, heapreplace
from math import isnan

from kvsim.cache import stairs
from kvsim.cache.moves import Stamp
from kvsim.cache.tier import Holding
from kvsim.prefix.tree import Path

type _Rank = tuple[float, int]  # with the order of its use, which settles ties
type _Tail = tuple[_Rank, int, int]  # (at most its rank, -start, strand)
type _Holdings = Mapping[int, Holding]


class Ranking:
    """The lowest rank leaves first. A token has the highest that any use of it gave, so a parent's
    is never below its child's. `ranks` has them by the order of a use; NaN stands for its time.

    What is still to spill is passed over, since to evict it is to lose it.
    """

    def __init__(self, ranks: Sequence[float]) -> None:
        self._given = ranks
        self._ranks: dict[int, list[tuple[_Rank, int]]] = {}  # by strand, a staircase
        self._tails: list[_Tail] = []  # a heap
        self._unspilled: list[tuple[int, _Tail]] = []  # a heap of those set aside, by last use
        self._pinned: list[_Tail] = []  # set aside while the tier trims

    def note(self, holdings: _Holdings, path: Path, depth: int, stamp: Stamp) -> None:
        """The tier is about to make this use."""
        if len(self._tails) + len(self._unspilled) > 2 * len(holdings) + 8:
            self._ranks = {strand: self._steps(holdings, strand) for strand in holdings}
            self._tails = [(self._ranks[s][0][0], -h.start, s) for s, h in holdings.items()]
            self._unspilled.clear()
            heapify(self._tails)
        order, rank = stamp
        if order < len(self._given) and not isnan(self._given[order]):
            rank = self._given[order]
        for strand, start, end in path:
            if start < depth:
                steps = self._steps(holdings, strand)
                held = steps[0][1] if steps else start
                stairs.lift(steps, ((rank, order), min(end, depth)))
                if steps[0][1] > held:
                    heappush(self._tails, (steps[0][0], -start, strand))

    def lowest(self, holdings: _Holdings, first_unspilled: float) -> tuple[Holding, int] | None:
        """The strand to cut next, and how far its tail's rank reaches down."""
        tails = self._tails
        while self._unspilled and self._unspilled[0][0] < first_unspilled:
            heappush(tails, heappop(self._unspilled)[1])
        while tails:
            rank, start, strand = tails[0]
            holding, steps = holdings.get(strand), self._steps(holdings, strand)
            if holding is None:
                del self._ranks[heappop(tails)[2]]
            elif holding.pins[-1] == holding.end:
                self._pinned.append(heappop(tails))
            elif holding.uses[0][0] >= first_unspilled:
                heappush(self._unspilled, (holding.uses[0][0], heappop(tails)))
            elif steps[0][0] != rank:
                heapreplace(tails, (steps[0][0], start, strand))
            else:
                return holding, steps[1][1] if steps[1:] else 0
        return None

    def restore_pinned(self) -> None:
        while self._pinned:
            heappush(self._tails, self._pinned.pop())

    def _steps(self, holdings: _Holdings, strand: int) -> list[tuple[_Rank, int]]:
        """A strand's ranks, less those of tokens that have since left."""
        holding, steps = holdings.get(strand), self._ranks.get(strand)
        if holding is None or steps is None:
            steps = self._ranks[strand] = []
        elif steps[0][1] > holding.end:
            while len(steps) > 1 and steps[1][1] >= holding.end:
                del steps[0]
            steps[0] = (steps[0][0], holding.end)
        return steps
