"""Write-back: when a tier copies its oldest blocks to the tier below, and which."""

from heapq import heappop, heappush
from math import inf

from kvsim.cache.moves import Spill, Stamp
from kvsim.prefix.tree import Path
from kvsim.request import SHORT_TTL_S
from kvsim.units import deadline
lazy from kvsim.cache.tier import Tier


class SpillQueue:
    """A tier's uses, which spill one at a time and oldest first: when they reach the TTL, or when
    the pages used after them pass the watermark.

    A spill is a copy: blocks stay until they expire or their memory is needed, and an expired
    block stays until its spill has ended.
    """

    def __init__(self, below: Tier, watermark_pages: float, usual_limit: float = inf) -> None:
        self.below = below
        self.ttl_below_s: float = max(below.ttl_s, below.spills.ttl_below_s if below.spills else 0)
        # How many of a use's tokens may spill, by its order; and of any other use's.
        self.limits: dict[int, float] = {}
        self.usual_limit = usual_limit
        self.backlog: list[int] = []  # a heap of the orders that wait
        self.leaving: Spill | None = None
        self.latest = 0  # the highest order that has been taken
        self.warm_pages = 0  # those last used after it
        self._watermark_pages = watermark_pages
        self._waiting: dict[int, tuple[Path, float]] = {}
        self._most_waiting = 8

    def note(self, tier: Tier, path: Path, depth: int, stamp: Stamp) -> None:
        """The tier is about to make this use."""
        order, time_s = stamp
        if order > self.latest and (warm := tier.depth_since(path, self.latest + 1)) < depth:
            self.warm_pages += tier.pages(depth) - tier.pages(warm)
        if order not in self._waiting:
            # Without a TTL, a tier that has room would let every use wait for ever.
            if tier.ttl_s == inf and len(self._waiting) > self._most_waiting:
                self._drop_renewed(tier)
            self._waiting[order] = (path, time_s)
            heappush(self.backlog, order)

    def due_s(self, tier: Tier) -> float:
        if self.leaving or not self.backlog:
            return inf
        order = self.backlog[0]
        if order <= self.latest or self.warm_pages + tier.demand_pages > self._watermark_pages:
            return -inf
        return deadline(self._waiting[order][1], tier.ttl_s)

    def first_unspilled(self) -> float:
        waiting = self.backlog[0] if self.backlog else inf
        return min(waiting, self.leaving.stamp[0]) if self.leaving else waiting

    def start(self, tier: Tier, now_s: float) -> Spill | None:
        """Take the oldest use. There is nothing to do if later ones have renewed all of it."""
        order = heappop(self.backlog)
        path, time_s = self._waiting.pop(order)
        depth, renewed = tier.depth_since(path, order), tier.depth_since(path, order + 1)
        limit = self.limits.pop(order, self.usual_limit)
        if order > self.latest:
            self.latest = order
            self.warm_pages -= tier.pages(depth) - tier.pages(renewed)
        if depth == renewed or deadline(time_s, self.ttl_below_s) <= now_s:
            return None
        ends = [end for end, ttl_s in tier.marks(path, depth) if ttl_s > SHORT_TTL_S]
        if (depth := int(min(max(ends, default=0), limit))) > renewed:
            pages = tier.pages(depth) - tier.pages(min(depth, self.below.depth(path)))
            self.leaving = Spill(path, depth, (order, time_s), pages)
        return self.leaving

    def _drop_renewed(self, tier: Tier) -> None:
        """Forget the uses that later ones have renewed in full. They have nothing to spill."""
        self._waiting = {
            order: use
            for order, use in self._waiting.items()
            if tier.depth_since(use[0], order) > tier.depth_since(use[0], order + 1)
        }
        self.backlog = sorted(self._waiting)
        self._most_waiting = 2 * len(self._waiting) + 8
