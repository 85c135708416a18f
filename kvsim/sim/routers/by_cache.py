"""Routers that weigh what a worker has cached against its load."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import count
from math import inf
from operator import neg

from kvsim.cache.moves import Listener
from kvsim.cache.tier import Level, Tier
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
    """Picks the least of: a worker's charge, its wait, and a cost that falls with what it reads.

    Only a worker that was sent a strand can hold it. So for each strand, deepest first, this asks
    those workers in order of charge, until even a full hit could not make one the best.
    """

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._would_read: list[Callable[[Request, float], int]] = [
            worker.would_read for worker in workers
        ]
        self._most_read: Callable[[Request, int], int] = workers[0].manager.most_read
        self._busy_until_s = [0.0] * len(workers)
        self._group_size = len(workers[0].manager.group)  # of workers that share a tier
        self._groups: dict[int, set[int]] = {}  # by strand: those that were sent it
        self._everyone = (0, {number // self._group_size for number in range(len(workers))})

    def forget(self, strands: Sequence[int]) -> None:
        forget(self._groups, strands)

    def _choose(
        self, request: Request, now_s: float, cost: Callable[[int], float]
    ) -> tuple[int, int]:
        """The best worker, and what the request would read there."""
        levels = [self._everyone]
        for strand, _, end in request.path:
            if strand not in self._groups:
                if self.uses.left[strand] == 1:
                    break  # no other request comes this way
                self._groups[strand] = set()
            levels.append((end, self._groups[strand]))
        order, size = self._sorted_ranks(), self._group_size
        best, best_rank, best_read = inf, order[0], 0
        for depth, groups in reversed(levels):
            if not groups:
                continue
            least = cost(depth)
            few = size == 1 and len(groups) <= _FEW
            for rank in sorted(map(self._ranks.__getitem__, groups)) if few else order:
                charge, _, number = rank
                bound = charge + least
                if bound > best or (bound == best and rank >= best_rank):
                    break
                if number // size not in groups:
                    continue
                read = self._would_read[number](request, now_s)
                total = charge + cost(read)
                if self._busy_until_s[number] > now_s:
                    total += self._busy_until_s[number] - now_s
                if total < best or (total == best and rank < best_rank):
                    best, best_rank, best_read = total, rank, read
                if total == bound:
                    break
                if read < depth:
                    least, depth = cost(self._most_read(request, depth)), 0
            if best_rank is order[0] and best == best_rank[0] + least:
                break  # the lowest charge has all that is left to be had
        number = best_rank[2]
        group = number // size
        for _, groups in levels:
            groups.add(group)
        self._changed.add(number)
        return number, best_read


class CacheAware(ByCache):
    """Sees every cache, and picks the least of: tokens to compute, plus weighted load."""

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._fills = [0.0] * len(workers)

    def route(self, request: Request, now_s: float) -> int:
        number, read = self._choose(request, now_s, neg)
        self._fills[number] += (request.prompt_tokens - read) * _FILL_WEIGHT
        return number

    def _rank(self, number: int) -> Rank:
        load = self.workers[number].load_tokens * self.spec.load_weight
        return load + self._fills[number], 0.0, number


class Approximate(CacheAware):
    """As `CacheAware`, but it guesses each cache from what it has sent there, as most routers must.

    It pictures a worker's tiers as one LRU cache, as large as the largest and as lasting.
    """

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        tiers = workers[0].manager.cache.tiers
        size, ttl_s = max(t.capacity_pages for t in tiers), max(t.ttl_s for t in tiers)
        level = Level("guess", size, min(ttl_s, spec.ttl_s))
        self._guesses = [Tier(level, tiers[0].page_tokens, Listener()) for _ in workers]
        self._orders = count(1)
        self._would_read = [partial(_guess, guess) for guess in self._guesses]
        self._most_read = lambda request, resident: resident

    def route(self, request: Request, now_s: float) -> int:
        guess = self._guesses[number := super().route(request, now_s)]
        guess.use(request.path, request.whole_tokens, (next(self._orders), now_s), NO_TTL)
        guess.trim()
        return number


def _guess(tier: Tier, request: Request, now_s: float) -> int:
    tier.tend(now_s)
    return tier.depth(request.path)


class Soonest(ByCache):
    """Sees every cache, and picks the worker whose prefills, this one's included, would end first.

    Computing also delays those who come later, so a request's own prefill counts several times.
    The weights were chosen on the first half of the Mooncake conversation trace.
    """

    _OWN_WEIGHT = 4.0
    _LOAD_S = 5e-7  # for each token in progress, which slows every step and takes up the cache

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._prefill_s = lru_cache(64)(workers[0].prefill_s)

    def route(self, request: Request, now_s: float) -> int:
        tokens = request.prompt_tokens
        number, read = self._choose(
            request, now_s, lambda read: self._OWN_WEIGHT * self._prefill_s(read, tokens)
        )
        start_s = max(self._busy_until_s[number], now_s)
        self._busy_until_s[number] = start_s + self._prefill_s(read, tokens)
        return number

    def _rank(self, number: int) -> Rank:
        return self._LOAD_S * self.workers[number].load_tokens, self._busy_until_s[number], number
