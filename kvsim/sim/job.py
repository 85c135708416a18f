"""A request's progress through a worker."""

from collections.abc import Iterator
from itertools import count, islice, repeat
from operator import truediv

from msgspec import Struct

from kvsim.cache.moves import Lease
from kvsim.prefix.tree import Path
from kvsim.request import Request
from kvsim.request_table import BATCH_ROWS, RequestTable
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
