"""Routers that keep the workers sorted by load, so that a large fleet costs little more."""

from bisect import bisect_left, insort
from collections.abc import Sequence

from kvsim.prefix.uses import Uses
from kvsim.request import Request
from kvsim.sim.routers.base import Router
from kvsim.sim.setup import RouterSpec
from kvsim.sim.worker import Worker

type Rank = tuple[float, float, int]
"""(a charge for a worker's load, what settles a tie, its number)."""


class ByLoad(Router):
    """A worker's rank may change only when it is given a request or ends one."""

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._ranks: list[Rank] = [(0.0, 0.0, number) for number in range(len(workers))]
        self._order = self._ranks[:]
        self._changed: set[int] = set()  # `route` must add its choice

    def finished(self, worker: int) -> None:
        self._changed.add(worker)

    def _rank(self, number: int) -> Rank:
        raise NotImplementedError

    def _sorted_ranks(self) -> list[Rank]:
        order, ranks = self._order, self._ranks
        for number in self._changed:
            del order[bisect_left(order, ranks[number])]
            ranks[number] = rank = self._rank(number)
            insort(order, rank)
        self._changed.clear()
        return order


class LeastLoaded(ByLoad):
    """The fewest prompt tokens in progress; among equals, the fewest ever sent."""

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._sent_tokens = [0] * len(workers)

    def route(self, request: Request, now_s: float) -> int:
        _, _, number = self._sorted_ranks()[0]
        self._sent_tokens[number] += request.prompt_tokens
        self._changed.add(number)
        return number

    def _rank(self, number: int) -> Rank:
        return self.workers[number].load_tokens, self._sent_tokens[number], number
