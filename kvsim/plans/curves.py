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

from kvsim.plans.stack import LastUses, Reuse, Stack
from kvsim.prefix.tree import forget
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
    stacks = [(Stack(page, worker, last_uses), Ledger()) for worker in range(setup.workers)]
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
