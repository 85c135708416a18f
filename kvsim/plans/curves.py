"""Hit rate against capacity and against TTL, from one pass over a trace.

LRU holds the same tokens at every capacity up to some depth in its stack (Mattson et al., 1970),
and a TTL likewise. So it is enough to know, for each stretch of a prompt, how many pages have been
used since its last use, and how long ago that was.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from math import inf

from msgspec import Struct

from kvsim.cache import stairs
from kvsim.request import Request
from kvsim.request_table import RequestTable
from kvsim.rules.ledger import Ledger
from kvsim.sim.setup import Setup
from kvsim.units import deadline

_GROUP = 256


class Curves(Struct, frozen=True):
    """Tokens read at each capacity with no TTL, and at each TTL with no limit on capacity."""

    by_capacity: list[int]
    by_ttl: list[int]
    ceiling_tokens: int
    prompt_tokens: int
    most_pages: int  # that any worker ever had a use for


class _Stack:
    """One worker's LRU stack: each use owns the pages that no later one has touched."""

    def __init__(self) -> None:
        self.pages = 0
        self._owned: list[int] = []
        self._groups: list[int] = []  # sums of `_owned`, so that a sum of any tail is quick
        self._uses: dict[int, list[tuple[int, int, float]]] = {}  # by strand, a staircase

    def stretches(
        self, request: Request, depth: int, page: int, now_s: float
    ) -> list[tuple[int, int, int, float]]:
        """Use a prefix. Return (start, end, pages above its start, time) for its earlier uses."""
        owned, groups, number = self._owned, self._groups, len(self._owned)
        found: list[tuple[int, int, int, float]] = []
        taken: list[tuple[int, int]] = []
        for strand, start, stop in request.path:
            if start >= depth:
                break
            stop = min(stop, depth)
            steps = self._uses.setdefault(strand, [])
            for use, end, time_s in stairs.covering(steps, start, stop):
                end, group = min(end, stop), use // _GROUP + 1
                above = sum(owned[use + 1 : group * _GROUP]) + sum(groups[group:])
                if taken and taken[-1][0] == use:  # it goes on from the strand before
                    above = found[-1][2] + taken[-1][1]
                found.append((start, end, above, time_s))
                taken.append((use, -start // page - -end // page))
                start = end
            stairs.lift(steps, (number, stop, now_s))
        for use, pages in taken:
            owned[use] -= pages
            groups[use // _GROUP] -= pages
            self.pages -= pages
        if not number % _GROUP:
            groups.append(0)
        owned.append(-(-depth // page))
        groups[-1] += owned[-1]
        self.pages += owned[-1]
        return found


def kept_tokens(request: Request, setup: Setup) -> int:
    """How much of a request the cache keeps: its prompt up to the last breakpoint, or its reply."""
    rules = setup.book[request.model]
    marks = rules.breakpoints(request)
    stored = marks[-1][0] if marks else 0
    if request.reply_tokens and rules.parameters.cache_output:
        return max(stored, rules.with_reply(request))
    return stored


def one_pass(
    requests: RequestTable,
    workers: Sequence[int],
    setup: Setup,
    capacities_pages: Sequence[int],
    ttls_s: Sequence[float],
) -> Curves:
    """`workers` says where each request goes. Capacities, for each worker, and TTLs must rise."""
    page, stacks = setup.page_tokens, [(_Stack(), Ledger()) for _ in range(setup.workers)]
    # Each holds the rise from the point before; the last is past every point.
    by_capacity, by_ttl = [0] * (len(capacities_pages) + 1), [0] * (len(ttls_s) + 1)
    lives_s, prompt_tokens = [deadline(0, ttl_s) for ttl_s in ttls_s], 0
    for request, worker in zip(requests, workers, strict=True):
        (stack, ledger), rules = stacks[worker], setup.book[request.model]
        marks, now_s = rules.breakpoints(request), request.arrival_s / setup.rate
        stored = marks[-1][0] if marks else 0
        depth = kept_tokens(request, setup) if request.reply_tokens else stored
        stretches = stack.stretches(request, depth, page, now_s)
        counted = now_s >= setup.warmup_s
        prompt_tokens += request.prompt_tokens * counted
        read = whole_read = 0
        for start, end, above, time_s in stretches if counted else ():
            first = -(-start // page)
            full = bisect_left(capacities_pages, above + -(-end // page) - first)
            for index in range(bisect_left(capacities_pages, above), full):
                resident = min((first + capacities_pages[index] - above) * page, stored)
                more = rules.read(request, marks, resident, ledger, -inf) - read if resident else 0
                by_capacity[index] += more
                read += more
            whole = rules.read(request, marks, min(end, stored), ledger, -inf) if stored else 0
            by_capacity[full] += whole - read
            by_ttl[bisect_right(lives_s, now_s - time_s)] += whole - whole_read
            read = whole_read = whole
        if rules.parameters.mechanism == "entries":
            for end, _ in marks:
                ledger.write(request.path, end, 0, inf)
    *capacity_reads, ceiling = accumulate(by_capacity)
    most_pages = max(stack.pages for stack, _ in stacks)
    return Curves(capacity_reads, [*accumulate(by_ttl)][:-1], ceiling, prompt_tokens, most_pages)
