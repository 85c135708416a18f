"""A request's progress through a worker."""

from msgspec import Struct

from kvsim.manager.lease import Lease
from kvsim.prefix.tree import Path
from kvsim.request import Request


class Job(Struct, gc=False):
    request: Request
    row: int  # in the trace
    arrival_s: float
    # The first admission, which the usage counters describe.
    usage: Lease | None = None
    prefill_start_s: float | None = None
    first_token_s: float = 0.0
    preemptions: int = 0
    visible_tokens: int | None = None  # what it could read on arrival, where the rules ask
    generated_tokens: int = 0
    # After preemption, where the KV that it had computed lies until it is evicted.
    parked: Path = ()


class Running(Struct, gc=False, eq=False):
    """A job from its admission until it ends or is preempted."""

    job: Job
    lease: Lease
    # What the prefill covers: the prompt, and any output from before a preemption.
    prefill_tokens: int
    computed_tokens: int
    # While decoding, the context is this plus the number of steps that the batch has taken.
    context_offset: int | None = None
    loading: bool = False
