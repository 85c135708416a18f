"""Hit rate against capacity and against TTL, from one pass over a trace.

LRU holds the same tokens at every capacity up to some depth in its stack (Mattson et al., 1970),
and a TTL likewise. So it is enough to know, for each stretch of a prompt, how many pages have been
used since its last use, and how long ago that was.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from math import inf

from msgspec import Struct

from kvsim.cache import stairs
from kvsim.prefix.tree import Path, forget
from kvsim.request import Request
from kvsim.request_table import RequestTable
from kvsim.rules.ledger import Ledger
from kvsim.sim.setup import Setup
from kvsim.units import deadline


class Curves(Struct, frozen=True):
    """Tokens read at each capacity with no TTL, and at each TTL with no limit on capacity."""

    by_capacity: list[int]
    by_ttl: list[int]
    ceiling_tokens: int
    prompt_tokens: int
    most_pages: int  # that any worker ever had a use for
    # For each worker: the later uses of each request's pages, and how many are in the warm-up.
    reuses: list[tuple[list[Sequence[Reuse]], int]]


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
    page = setup.page_tokens
    last_uses: LastUses = defaultdict(partial(defaultdict, list))
    stacks = [(LruStack(page, worker, last_uses), Ledger()) for worker in range(setup.workers)]
    warming = [0] * setup.workers
    # Each holds the rise from the point before; the last is past every point.
    by_capacity, by_ttl = [0] * (len(capacities_pages) + 1), [0] * (len(ttls_s) + 1)
    lives_s, prompt_tokens = [deadline(0, ttl_s) for ttl_s in ttls_s], 0
    for request, worker in zip(_forgetting(requests, last_uses), workers, strict=True):
        (stack, ledger), rules = stacks[worker], setup.book[request.model]
        marks, now_s = rules.breakpoints(request), request.arrival_s / setup.rate
        stored = marks[-1][0] if marks else 0
        depth = kept_tokens(request, setup) if request.reply_tokens else stored
        stretches = stack.use(request.path, depth, now_s)
        counted = now_s >= setup.warmup_s
        prompt_tokens += request.prompt_tokens * counted
        warming[worker] += not counted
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
    reuses = [(stack.reuses, count) for (stack, _), count in zip(stacks, warming, strict=True)]
    ttl_reads = [*accumulate(by_ttl)][:-1]
    return Curves(capacity_reads, ttl_reads, ceiling, prompt_tokens, most_pages, reuses)


def _forgetting(requests: RequestTable, last_uses: LastUses) -> Iterator[Request]:
    for batch, dead in requests.batches():
        yield from batch
        forget(last_uses, dead)


_BITS = 7  # sums are kept of every 128 uses, and of every 128 of those

type Reuse = tuple[int, int]
"""(the use that next needs some pages, how many)."""

type LastUses = dict[int, dict[int, list[tuple[int, int, float]]]]
"""By strand and worker, a staircase of (use, end, time). It makes what is missing."""


class LruStack:
    """Each use owns the pages that no later one has touched."""

    def __init__(self, page_tokens: int, worker: int, uses: LastUses) -> None:
        self.pages = 0
        self.reuses: list[Sequence[Reuse]] = []  # by use
        self._page_tokens = page_tokens
        self._owned: list[int] = []
        self._sums, self._sums_of_sums = [0], [0]
        self._worker = worker
        self._uses = uses

    def use(self, path: Path, depth: int, now_s: float) -> list[tuple[int, int, int, float]]:
        """Use a prefix. Return (start, end, pages above its start, time) for its earlier uses."""
        page, number = self._page_tokens, len(self._owned)
        found: list[tuple[int, int, int, float]] = []
        taken: dict[int, int] = {}  # pages, by their owner
        for strand, start, stop in path:
            if start >= depth:
                break
            stop, steps = min(stop, depth), self._uses[strand][self._worker]
            for use, end, time_s in stairs.covering(steps, start, stop) if steps else ():
                if use not in taken:  # or else it goes on from the strand before
                    taken[use], above = 0, self._pages_after(use)
                end = min(end, stop)
                found.append((start, end, above + taken[use], time_s))
                taken[use] += (end - 1) // page - (start - 1) // page
                start = end
            stairs.lift(steps, (number, stop, now_s))
        for use, pages in taken.items():
            self._add(use, -pages)
            self.reuses[use] = (*self.reuses[use], (number, pages))
        self.reuses.append(())
        self._owned.append(0)
        if number >> _BITS == len(self._sums):
            self._sums.append(0)
            self._sums_of_sums += [0] * (number >> 2 * _BITS == len(self._sums_of_sums))
        self._add(number, -(-depth // page))
        return found

    def _add(self, use: int, pages: int) -> None:
        self.pages += pages
        self._owned[use] += pages
        self._sums[use >> _BITS] += pages
        self._sums_of_sums[use >> 2 * _BITS] += pages

    def _pages_after(self, use: int) -> int:
        group, top = (use >> _BITS) + 1, (use >> 2 * _BITS) + 1
        pages = sum(self._owned[use + 1 : group << _BITS])
        if group < len(self._sums):
            pages += sum(self._sums[group : top << _BITS]) + sum(self._sums_of_sums[top:])
        return pages
