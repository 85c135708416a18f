"""What a request holds in the cache while it runs, and what it read and wrote."""

from collections.abc import Sequence

from msgspec import Struct

from kvsim.cache.moves import Read, Stamp
from kvsim.request import Mark, Request
from kvsim.rules.base import Rules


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

    def written_by_ttl(self) -> list[tuple[float, int]]:
        """(TTL, tokens) for the usage counters."""
        written = []
        start = self.read_tokens
        if self.rules.parameters.counts_writes:
            for end, ttl_s in self.write_marks:
                written.append((ttl_s, end - start))
                start = end
        return written
