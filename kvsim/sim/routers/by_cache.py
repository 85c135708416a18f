"""Routers that weigh what a worker has cached against its load."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from math import inf

from kvsim.cache.tier import Tier
from kvsim.prefix.tree import forget
from kvsim.prefix.uses import Uses
from kvsim.request import NO_TTL, Request
from kvsim.sim.routers.by_load import ByLoad, Rank
from kvsim.sim.setup import RouterSpec
from kvsim.sim.worker import Worker

# A small charge for what a worker has been given to compute so far. Without it, a prefix that all
# requests share would draw them to one idle worker and leave the other caches empty.
_FILL_WEIGHT = 0.02
_FEW = 4


class ByCache(ByLoad):
    """Picks the least of a worker's charge plus its cost, which falls with what it would read.

    Only a worker that was sent a strand can hold it. So for each strand, deepest first, this asks
    those workers in order of charge, until even a full hit could not make one the best.
    """

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._group_size = len(workers[0].manager.group)  # of workers that share a tier
        self._groups: dict[int, set[int]] = {}  # by strand: those that were sent it
        self._everyone = (0, {number // self._group_size for number in range(len(workers))})

    def route(self, request: Request, now_s: float) -> int:
        levels, fresh = [self._everyone], []
        for strand, _, end in request.path:
            if groups := self._groups.get(strand):
                levels.append((end, groups))
            elif self.uses.left[strand] > 1:
                fresh.append(strand)
        number = self._search(request, levels, now_s)
        group = number // self._group_size
        for _, groups in levels:
            groups.add(group)
        for strand in fresh:
            self._groups[strand] = {group}
        self._changed.add(number)
        return number

    def _search(self, request: Request, levels: list[tuple[int, set[int]]], now_s: float) -> int:
        order, size = self._sorted_ranks(), self._group_size
        best, best_rank, best_read = inf, order[0], 0
        for depth, groups in reversed(levels):
            ranks = order
            if size == 1 and len(groups) <= _FEW:
                ranks = sorted(map(self._ranks.__getitem__, groups))
            least = self._cost(request, None, depth, now_s)
            for rank in ranks:
                charge, _, number = rank
                if charge + least >= best and (charge + least > best or rank >= best_rank):
                    break
                if number // size in groups:
                    read = self._read(request, number, now_s)
                    total = charge + self._cost(request, number, read, now_s)
                    if total < best or (total == best and rank < best_rank):
                        best, best_rank, best_read = total, rank, read
                    if read < depth:
                        most = self._most_read(request, depth)
                        least, depth = self._cost(request, None, most, now_s), 0
        self._chose(request, best_rank[2], best_read, now_s)
        return best_rank[2]

    def forget(self, strands: Sequence[int]) -> None:
        forget(self._groups, strands)

    def _read(self, request: Request, number: int, now_s: float) -> int:
        return self.workers[number].would_read(request, now_s)

    def _most_read(self, request: Request, depth: int) -> int:
        """No worker that holds `depth` tokens would read more."""
        return self.workers[0].manager.most_read(request, depth)

    def _cost(self, request: Request, number: int | None, read: int, now_s: float) -> float:
        """On this worker, or the least on any."""
        raise NotImplementedError

    def _chose(self, request: Request, number: int, read: int, now_s: float) -> None:
        raise NotImplementedError


class CacheAware(ByCache):
    """Sees every cache, and picks the least of: tokens to compute, plus weighted load."""

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._fills = [0.0] * len(workers)

    def _rank(self, number: int) -> Rank:
        load = self.workers[number].load_tokens * self.spec.load_weight
        return load + self._fills[number], 0.0, number

    def _cost(self, request: Request, number: int | None, read: int, now_s: float) -> float:
        return -read

    def _chose(self, request: Request, number: int, read: int, now_s: float) -> None:
        self._fills[number] += (request.prompt_tokens - read) * _FILL_WEIGHT


class Approximate(CacheAware):
    """As `CacheAware`, but it guesses each cache from what it has sent there, as most routers must.

    It pictures a worker's tiers as one LRU cache, as large as the largest and as lasting.
    """

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        tiers = workers[0].cache.tiers
        size, ttl_s = max(t.capacity_pages for t in tiers), max(t.ttl_s for t in tiers)
        self._guesses = [Tier(size, tiers[0].page_tokens, min(ttl_s, spec.ttl_s)) for _ in workers]
        self._orders = count(1)

    def _read(self, request: Request, number: int, now_s: float) -> int:
        self._guesses[number].tend(now_s)
        return self._guesses[number].depth(request.path)

    def _most_read(self, request: Request, depth: int) -> int:
        return depth

    def _chose(self, request: Request, number: int, read: int, now_s: float) -> None:
        super()._chose(request, number, read, now_s)
        guess = self._guesses[number]
        guess.use(request.path, request.whole_tokens, (next(self._orders), now_s), NO_TTL)
        guess.trim()


class Soonest(ByCache):
    """Sees every cache, and picks the worker whose prefills, this one's included, would end first.

    Computing also delays those who come later, so a request's own prefill counts several times.
    The weights were chosen on the first half of the Mooncake conversation trace.
    """

    _OWN_WEIGHT = 4.0
    _LOAD_S = 5e-7  # for each token in progress, which slows every step and takes up the cache

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._busy_until_s = [0.0] * len(workers)
        self._prefill_s = lru_cache(64)(workers[0].prefill_s)

    def _rank(self, number: int) -> Rank:
        return self._LOAD_S * self.workers[number].load_tokens, self._busy_until_s[number], number

    def _cost(self, request: Request, number: int | None, read: int, now_s: float) -> float:
        start_s = now_s if number is None else max(self._busy_until_s[number], now_s)
        return start_s + self._OWN_WEIGHT * self._prefill_s(read, request.prompt_tokens)

    def _chose(self, request: Request, number: int, read: int, now_s: float) -> None:
        start_s = max(self._busy_until_s[number], now_s)
        self._busy_until_s[number] = start_s + self._prefill_s(read, request.prompt_tokens)
