"""What a request holds in the cache while it runs, and what it read and wrote."""

from collections.abc import Sequence

from msgspec import Struct

from kvsim.cache.moves import Read, Stamp
from kvsim.request import Mark, Request
from kvsim.rules.base import Rules

_NONE_MISSED: dict[str, int] = {}


class Lease(Struct, gc=False):
    """One admission of a request. A preempted request gets a new lease when it resumes."""

    request: Request
    rules: Rules
    worker: int
    stamp: Stamp
    breakpoints: Sequence[Mark]
    stored_tokens: int  # up to the last breakpoint
    read_tokens: int
    reads: Sequence[Read]
    read_marks: Sequence[Mark]
    write_marks: Sequence[Mark]  # with falling TTLs
    pinned_tokens: int
    missed_tokens: dict[str, int]
    published: bool = False

    def retire(self) -> None:
        """Drop the counts, once they are recorded. The history may keep the lease for long."""
        self.breakpoints = self.reads = ()
        self.missed_tokens = _NONE_MISSED
