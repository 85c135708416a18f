"""Routers that look at neither the prompt nor the workers."""

from collections.abc import Sequence
from itertools import cycle
from random import Random

from kvsim.prefix.uses import Uses
from kvsim.request import Request
from kvsim.sim.routers.base import Router
from kvsim.sim.setup import RouterSpec
from kvsim.sim.worker import Worker


class RoundRobin(Router):
    is_blind = True

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._turns = cycle(range(len(workers)))

    def route(self, request: Request, now_s: float) -> int:
        return next(self._turns)


class Uniform(Router):
    is_blind = True

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._random = Random(spec.seed)

    def route(self, request: Request, now_s: float) -> int:
        return int(self._random.random() * len(self.workers))
