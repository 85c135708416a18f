"""Routers: which worker gets a request. A new one is a class and an entry in `ROUTERS`."""

from collections.abc import Callable, Sequence
from itertools import count, cycle
from math import inf
from random import Random
from typing import Any, Protocol

from kvsim.cache.tier import Tier
from kvsim.errors import InputError
from kvsim.manager.causes import History
from kvsim.request import NO_TTL, Request
from kvsim.sim.setup import RouterSpec, Setup
from kvsim.sim.sticky import Sticky
from kvsim.sim.worker import Worker

BLIND_ROUTERS = ("sticky", "round_robin", "random")
# A small charge for what a worker has been given to compute so far. Without it, a prefix that all
# requests share would draw them to one idle worker and leave the other caches empty.
_FILL_WEIGHT = 0.02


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
        self._fills[best] += (request.prompt_tokens - best_read) * _FILL_WEIGHT
        return best


class Approximate:
    """As `CacheAware`, but it guesses each cache from what it has sent there, as most routers must.

    It pictures a worker's tiers as one LRU cache, as large as the largest and as lasting.
    """

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], history: History) -> None:
        tiers = workers[0].cache.tiers
        size, ttl_s = max(t.capacity_pages for t in tiers), max(t.ttl_s for t in tiers)
        self._guesses = [Tier(size, tiers[0].page_tokens, min(ttl_s, spec.ttl_s)) for _ in workers]
        self._workers = workers
        self._load_weight = spec.load_weight
        self._fills = [0.0] * len(workers)
        self._orders = count(1)

    def route(self, request: Request, now_s: float) -> int:
        costs = []
        for guess, worker, fill in zip(self._guesses, self._workers, self._fills, strict=True):
            guess.expire(now_s)
            costs.append(worker.load_tokens * self._load_weight + fill - guess.depth(request.path))
        best = costs.index(min(costs))
        guess = self._guesses[best]
        self._fills[best] += (request.prompt_tokens - guess.depth(request.path)) * _FILL_WEIGHT
        guess.use(request.path, request.whole_tokens, (next(self._orders), now_s), NO_TTL)
        guess.trim()
        return best


class Soonest:
    """Sees every cache, and picks the worker whose prefills, this one's included, would end first.

    Computing also delays those who come later, so a request's own prefill counts several times.
    The weights were chosen on the first half of the Mooncake conversation trace.
    """

    _OWN_WEIGHT = 4.0
    _LOAD_S = 5e-7  # for each token in progress, which slows every step and takes up the cache

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], history: History) -> None:
        self._workers = workers
        self._busy_until_s = [0.0] * len(workers)

    def route(self, request: Request, now_s: float) -> int:
        costs = []
        owns_s: dict[int, float] = {}  # by resident tokens, which most workers have in common
        for number, worker in enumerate(self._workers):
            worker.catch_up()
            if (own_s := owns_s.get(depth := worker.cache.depth(request.path))) is None:
                read = worker.would_read(request, now_s)
                own_s = owns_s[depth] = worker.prefill_s(read, request.prompt_tokens)
            start_s = max(self._busy_until_s[number], now_s)
            cost_s = start_s + self._OWN_WEIGHT * own_s + self._LOAD_S * worker.load_tokens
            costs.append((cost_s, self._busy_until_s[number], number, start_s + own_s))
        _, _, best, end_s = min(costs)
        self._busy_until_s[best] = end_s
        return best


ROUTERS: dict[str, Callable[[RouterSpec, Sequence[Worker], History], Router]] = {
    "sticky": Sticky,
    "round_robin": RoundRobin,
    "random": Uniform,
    "least_loaded": LeastLoaded,
    "cache_aware": CacheAware,
    "approximate": Approximate,
    "soonest": Soonest,
}


class _Own:
    """A user's router, with its answers checked."""

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker]) -> None:
        self._router, self._name, self._numbers = (
            spec.own_class(workers),
            spec.name,
            range(len(workers)),
        )

    def route(self, request: Request, now_s: float) -> int:
        if (number := self._router.route(request, now_s)) not in self._numbers:
            raise InputError(
                f"router: {self._name} chose {number!r}; return 0 to {self._numbers[-1]}"
            )
        return int(number)


def make_router(setup: Setup, workers: Sequence[Worker], history: History) -> Router:
    spec = setup.router
    return _Own(spec, workers) if spec.own_class else ROUTERS[spec.name](spec, workers, history)


def blind_routes(setup: Setup, requests: Sequence[Request]) -> list[int]:
    """Each request's worker, without a replay. Sticky stands in for routers that watch workers."""
    if setup.workers == 1:
        return [0] * len(requests)
    name = setup.router.name if setup.router.name in BLIND_ROUTERS else "sticky"
    nobody: list[Any] = [None] * setup.workers
    router = ROUTERS[name](setup.router, nobody, History())
    return [router.route(request, request.arrival_s / setup.rate) for request in requests]
