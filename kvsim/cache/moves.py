"""The cache's decisions, and the listener that prices them or carries them out."""

from collections.abc import Sequence

from msgspec import Struct

from kvsim.prefix.tree import Path
from kvsim.request import Mark, Request
from kvsim.rules.base import Rules
lazy from kvsim.cache.tier import Tier

type Stamp = tuple[int, float]
"""(order, time in seconds) of a use. Orders rise with time, and each belongs to one path."""


class Read(Struct, frozen=True, gc=False):
    """Take the tokens from `start` to `end` from the tier at `level`."""

    level: int
    start: int
    end: int


class Spill(Struct, frozen=True, gc=False):
    """Copy a prefix down. The tier below lacks `pages` of it."""

    path: Path
    depth: int
    stamp: Stamp
    pages: int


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


class Listener:
    """Prices or carries out the moves. By default they take no time, and no bytes are held."""

    holds_bytes = False  # only then is it told of `wrote` and `dropped`

    def catch_up(self, worker: int, now_s: float) -> None:
        """A worker's cache is about to be looked into from outside."""

    def wake(self, tier: Tier, time_s: float) -> None:
        """The tier is due earlier than it last said. Tending it then gives the next time."""

    def load(self, tier: Tier, vram: Tier, lease: Lease, read: Read, now_s: float) -> float:
        """A read from a lower tier starts. Return when it has arrived."""
        return now_s

    def send(self, tier: Tier, spill: Spill, now_s: float) -> bool:
        """A spill starts. Say whether it has arrived; if not, call `tier.land` when it does."""
        return True

    def landed(self, tier: Tier, spill: Spill, pages: int, now_s: float) -> None:
        """The tier below has taken a spill in and made room, and has gained `pages`."""

    def wrote(self, vram: Tier, lease: Lease, path: Path, depth: int) -> None:
        """A request's own pages complete this prefix."""

    def dropped(self, tier: Tier, strand: int, start: int, end: int) -> None:
        """A strand's tokens from `start` to `end` have left."""
