"""The bound on eviction: keep what is needed soonest (Belady, 1966).

It counts every resident page as read, whatever the rules, and needs no room for running requests,
so no policy with the same routing can beat it.
"""

from collections.abc import Sequence
from heapq import heappop, heappush

from kvsim.cache import stairs
from kvsim.plans.curves import kept_tokens
from kvsim.request_table import RequestTable
from kvsim.sim.setup import Setup

_Stretch = tuple[int, int]  # its next use, negated, and its pages


def clairvoyant_tokens(
    requests: RequestTable,
    workers: Sequence[int],
    setup: Setup,
    capacities_pages: Sequence[int],
    ceiling_tokens: int,
) -> list[int]:
    """At most this many tokens can be read at each capacity. They must rise."""
    futures = _futures(requests, workers, setup)
    counted = [time_s / setup.rate >= setup.warmup_s for time_s in requests.arrivals_s]
    bounds: list[int] = []
    for capacity in capacities_pages:
        tokens = ceiling_tokens
        if ceiling_tokens not in bounds:
            tokens = setup.page_tokens * sum(
                _pages_read(uses, counted, capacity) for uses in futures
            )
        bounds.append(min(tokens, ceiling_tokens))
    return bounds


def _futures(
    requests: RequestTable, workers: Sequence[int], setup: Setup
) -> list[list[tuple[int, list[_Stretch]]]]:
    """For each worker, each request, with the stretches that come again."""
    page = setup.page_tokens
    futures: list[list[tuple[int, list[_Stretch]]]] = [[] for _ in range(setup.workers)]
    next_uses: dict[tuple[int, int], list[tuple[int, int]]] = {}  # by worker and strand
    for number, request in reversed(list(enumerate(requests))):
        worker = workers[number]
        depth, stretches = kept_tokens(request, setup), []
        for strand, start, stop in request.path:
            if start < (stop := min(stop, depth)):
                steps = next_uses.setdefault((worker, strand), [])
                for later, end in stairs.covering(steps, start, stop):
                    stretches.append((later, -start // page - -min(end, stop) // page))
                    start = end
                stairs.lift(steps, (-number, stop))
        futures[worker].append((number, stretches))
    return [uses[::-1] for uses in futures]


def _pages_read(uses: list[tuple[int, list[_Stretch]]], counted: list[bool], capacity: int) -> int:
    waiting: dict[int, int] = {}  # by the request that next needs them: pages held
    latest: list[int] = []  # a heap of those requests, negated
    held = read = 0
    for number, stretches in uses:
        pages = waiting.pop(number, 0)
        held -= pages
        read += pages * counted[number]
        for later, pages in stretches:
            if -later not in waiting:
                waiting[-later] = 0
                heappush(latest, later)
            waiting[-later] += pages
            held += pages
        while held > capacity:
            pages = min(waiting[-latest[0]], held - capacity)
            waiting[-latest[0]] -= pages
            held -= pages
            if not waiting[-latest[0]]:
                del waiting[-heappop(latest)]
    return read
