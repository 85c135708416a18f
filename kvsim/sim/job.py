"""A request's progress through a worker, and what became of it."""

from msgspec import Struct

from kvsim.manager.lease import Lease
from kvsim.prefix.tree import Path
from kvsim.request import Request


class Job(Struct, gc=False):
    request: Request
    worker: int
    # The first admission, which the usage counters describe.
    usage: Lease | None = None
    prefill_start_s: float | None = None
    first_token_s: float = 0.0
    finish_s: float = 0.0
    preemptions: int = 0
    visible_tokens: int | None = None  # what it could read on arrival, where the rules ask
    generated_tokens: int = 0
    # After preemption, where the KV that it had computed lies until it is evicted.
    parked: Path = ()

    @property
    def queue_s(self) -> float:
        """The wait until prefill began, loads included."""
        assert self.prefill_start_s is not None
        return self.prefill_start_s - self.request.arrival_s

    @property
    def ttft_s(self) -> float:
        return self.first_token_s - self.request.arrival_s

    @property
    def tpot_s(self) -> float | None:
        """The time per output token after the first, if there were any."""
        gaps = self.request.output_tokens - 1
        return (self.finish_s - self.first_token_s) / gaps if gaps > 0 else None

    @property
    def latency_s(self) -> float:
        return self.finish_s - self.request.arrival_s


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
