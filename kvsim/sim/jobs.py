"""A request's progress through a worker, and the columns that keep what became of it."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count, islice, repeat
from operator import truediv
from typing import Any

from msgspec import Struct

from kvsim.cache.moves import Lease
from kvsim.prefix.tree import Path
from kvsim.request import Request
from kvsim.request_table import BATCH_ROWS, RequestTable, reordered
from kvsim.sim.setup import Setup


class Job(Struct, gc=False, eq=False):
    request: Request
    row: int  # in the trace
    arrival_s: float
    # What a prefill covers: the prompt, and any output from before a preemption.
    prefill_tokens: int
    computed_tokens: int = 0
    lease: Lease = None  # type: ignore[assignment]  # of its latest admission
    usage: Lease | None = None  # of its first, which the usage counters describe
    prefill_start_s: float | None = None
    first_token_s: float | None = None
    finish_s: float = 0.0
    preemptions: int = 0
    visible_tokens: int | None = None  # what it could read on arrival, where the rules ask
    loading: bool = False
    # While decoding, the context is this plus the number of steps that the batch has taken.
    context_offset: int = 0
    # After preemption, where the KV that it had computed lies until it is evicted.
    parked: Path = ()


def jobs_of(requests: RequestTable, setup: Setup) -> Iterator[Job]:
    """A job for each request, which gets the breakpoints that its rules give it."""
    times_s = map(truediv, requests.arrivals_s, repeat(setup.rate))
    jobs = map(Job, requests, count(), times_s, requests.prompt_tokens)
    while batch := list(islice(jobs, BATCH_ROWS)):
        for job in batch:
            request = job.request
            if marks := setup.book[request.model].breakpoints(request):
                request.marks, request.stored_tokens = marks, marks[-1][0]
        yield from batch


def _zeros(kind: str, size: int) -> array[Any]:
    return array(kind, [0]) * size


class Records:
    """Row i is that of `requests`. Token counts describe a request's first admission."""

    def __init__(self, requests: RequestTable, tiers: int) -> None:
        size = len(requests)
        counts = partial(_zeros, "I", size)
        self.requests = requests
        self.workers, self.preemptions = counts(), counts()
        self._times_s: list[Any] = [_zeros("d", size) for _ in range(4)]
        self.arrivals_s, self.starts_s, self.first_tokens_s, self.finishes_s = self._times_s
        self.reads = [counts() for _ in range(tiers)]
        # By cause and by TTL. A column is made when a request first has tokens in it.
        self.missed: dict[str, array[int]] = defaultdict(counts)
        self.writes: dict[float, array[int]] = defaultdict(counts)

    def close(self, jobs: Iterable[Job]) -> None:
        workers, missed, vram_reads = self.workers, self.missed, self.reads[0]
        # An array parses each float that it is given, and a view of it does not.
        views: list[Any] = [memoryview(column) for column in self._times_s]
        arrivals_s, starts_s, first_tokens_s, finishes_s = views
        for job in jobs:
            row, lease = job.row, job.usage
            assert lease
            workers[row] = lease.worker
            arrivals_s[row], starts_s[row] = job.arrival_s, job.prefill_start_s
            first_tokens_s[row], finishes_s[row] = job.first_token_s, job.finish_s
            if job.preemptions:
                self.preemptions[row] = job.preemptions
            vram_reads[row] = start = lease.read_tokens
            for load in lease.loads:
                vram_reads[row] -= load.end - load.start
                self.reads[load.level][row] = load.end - load.start
            for cause, tokens in lease.missed_tokens:
                missed[cause][row] += tokens
            if lease.rules.parameters.counts_writes:
                for end, ttl_s in lease.write_marks:
                    self.writes[ttl_s][row] = end - start
                    start = end
            lease.retire()

    def sort(self) -> None:
        """Put the rows in order of arrival, which a closed loop changes."""
        rows = sorted(range(len(self.requests)), key=self.arrivals_s.__getitem__)
        self.requests = self.requests.reordered(rows)
        plain = (self.workers, self.preemptions, *self._times_s)
        for column in (*plain, *self.reads, *self.missed.values(), *self.writes.values()):
            column[:] = reordered(column, rows)
