"""Routers: which worker gets a request. A new one is a class and an entry in `ROUTERS`."""

from collections.abc import Callable, Sequence
from itertools import cycle
from math import inf
from random import Random
from typing import Protocol

from kvsim.manager.causes import History
from kvsim.request import Request
from kvsim.sim.setup import RouterSpec
from kvsim.sim.sticky import Sticky
from kvsim.sim.worker import Worker


class Router(Protocol):
    def route(self, request: Request, now_s: float) -> int:
        """The number of the worker that gets the request."""


class RoundRobin:
    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], history: History) -> None:
        self._turns = cycle(range(len(workers)))

    def route(self, request: Request, now_s: float) -> int:
        return next(self._turns)


class Uniform:
    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], history: History) -> None:
        self._random = Random(spec.seed)
        self._count = len(workers)

    def route(self, request: Request, now_s: float) -> int:
        return int(self._random.random() * self._count)


class LeastLoaded:
    """The fewest prompt tokens in progress; among equals, the fewest ever sent."""

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], history: History) -> None:
        self._workers = workers
        self._sent_tokens = [0] * len(workers)

    def route(self, request: Request, now_s: float) -> int:
        loads = [worker.load_tokens for worker in self._workers]
        _, _, number = min(zip(loads, self._sent_tokens, range(len(loads)), strict=True))
        self._sent_tokens[number] += request.prompt_tokens
        return number


class CacheAware:
    """Sees every cache, and picks the least of: tokens to compute, plus weighted load."""

    # A small charge for what a worker has been given to compute so far. Without it, a prefix
    # that all requests share would draw them to one idle worker and leave the other caches empty.
    _FILL_WEIGHT = 0.02

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], history: History) -> None:
        self._workers = workers
        self._history = history
        self._load_weight = spec.load_weight
        self._fills = [0.0] * len(workers)

    def route(self, request: Request, now_s: float) -> int:
        workers, path, weight = self._workers, request.path, self._load_weight
        charges = [
            worker.load_tokens * weight + fill
            for worker, fill in zip(workers, self._fills, strict=True)
        ]
        most_read = self._history.stored_depth(path)
        best, best_cost, best_read = 0, inf, 0
        for number in sorted(range(len(workers)), key=charges.__getitem__):
            charge, worker = charges[number], workers[number]
            if charge - most_read >= best_cost:
                break
            # Catching up can only shorten the resident prefix, so this skips no winner.
            if charge - worker.cache.depth(path) < best_cost:
                read = worker.would_read(request, now_s)
                if charge - read < best_cost:
                    best, best_cost, best_read = number, charge - read, read
        self._fills[best] += (request.prompt_tokens - best_read) * self._FILL_WEIGHT
        return best


ROUTERS: dict[str, Callable[[RouterSpec, Sequence[Worker], History], Router]] = {
    "sticky": Sticky,
    "round_robin": RoundRobin,
    "random": Uniform,
    "least_loaded": LeastLoaded,
    "cache_aware": CacheAware,
}
