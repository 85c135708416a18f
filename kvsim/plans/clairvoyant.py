"""The bound on eviction: keep what is needed soonest (Belady, 1966).

It counts every resident page as read, whatever the rules, and needs no room for running requests,
so no policy with the same routing can beat it.
"""

from collections.abc import Sequence
from heapq import heappop, heappush

from kvsim.plans.curves import Curves, Reuse


def clairvoyant_tokens(
    curves: Curves, page_tokens: int, capacities_pages: Sequence[int]
) -> list[int]:
    """At most this many tokens can be read at each capacity. They must rise."""
    bounds: list[int] = []
    for capacity in capacities_pages:
        tokens = curves.ceiling_tokens
        if tokens not in bounds:
            tokens = page_tokens * sum(_pages_read(*worker, capacity) for worker in curves.reuses)
        bounds.append(min(tokens, curves.ceiling_tokens))
    return bounds


def _pages_read(reuses: Sequence[Sequence[Reuse]], warming: int, capacity: int) -> int:
    waiting: dict[int, int] = {}  # by the use that next needs them: pages held
    latest: list[int] = []  # a heap of those uses, negated
    held = read = 0
    for number, laters in enumerate(reuses):
        if number in waiting:
            held -= (pages := waiting.pop(number))
            read += pages * (number >= warming)
        for later, pages in laters:
            if later in waiting:
                waiting[later] += pages
            else:
                waiting[later] = pages
                heappush(latest, -later)
            held += pages
        while held > capacity:
            if (kept := waiting[-latest[0]] - (held - capacity)) > 0:
                waiting[-latest[0]], held = kept, capacity
            else:
                held -= waiting.pop(-heappop(latest))
    return read
