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
    read_tokens: int
    loads: Sequence[Read]  # the part of that which is not in VRAM
    read_marks: Sequence[Mark]
    write_marks: Sequence[Mark]  # with falling TTLs
    pinned_tokens: int
    missed_tokens: list[tuple[str, int]]  # a cause may come more than once
    published: bool = False

    def retire(self) -> None:
        """Keep only what explains a later miss. The history may hold the lease for long."""
        del self.request, self.loads, self.missed_tokens
