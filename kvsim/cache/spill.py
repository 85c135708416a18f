"""Write-back: when a tier copies its oldest blocks to the tier below, and which."""

from collections.abc import Callable
from heapq import heappop, heappush
from math import inf

from kvsim.cache.moves import Spill, Stamp
from kvsim.cache.tier import Holding, Tier
from kvsim.prefix.tree import Path
from kvsim.request import SHORT_TTL_S
from kvsim.units import deadline


class SpillingTier(Tier):
    """A tier with another below it.

    Uses are spilled one at a time, oldest first, when they reach the TTL or when the pages used
    after them pass the watermark. A spill is a copy: blocks stay here until they expire or their
    memory is needed, and an expired block stays until its spill has ended.

    `send(spill, now_s)` starts a transfer, and sees that `finish_spill` is called when it ends.
    """

    def __init__(
        self,
        capacity_pages: float,
        page_tokens: int,
        ttl_s: float,
        watermark: float,
        below: Tier,
        send: Callable[[Spill, float], None],
    ) -> None:
        super().__init__(capacity_pages, page_tokens, ttl_s)
        self.below = below
        self.ages = True
        self.ttl_below_s: float = below.ttl_s
        if isinstance(below, SpillingTier):
            self.ttl_below_s = max(below.ttl_s, below.ttl_below_s)
        # How many of a use's tokens may spill, by its order; and of any other use's.
        self.limits: dict[int, float] = {}
        self.usual_limit = inf
        self._send = send
        self._watermark_pages = watermark and capacity_pages * watermark
        self._backlog: list[int] = []  # a heap of the orders that wait to spill
        self._waiting: dict[int, tuple[Path, float]] = {}
        # Without a TTL, a tier that has room would let every use wait for ever.
        self._most_waiting = inf if ttl_s < inf else 8
        self._latest_spilled = 0
        self._warm_pages = 0  # those last used after `_latest_spilled`
        self._leaving: Spill | None = None

    def use(
        self, path: Path, depth: int, stamp: Stamp, ttl_s: float | None = None, pin: float = inf
    ) -> None:
        order, time_s = stamp
        if order > self._latest_spilled:
            warm = self.depth_since(path, self._latest_spilled + 1)
            if warm < depth:
                self._warm_pages += self.pages(depth) - self.pages(warm)
        if order not in self._waiting:
            if len(self._waiting) > self._most_waiting:
                self._drop_renewed()
            self._waiting[order] = (path, time_s)
            heappush(self._backlog, order)
        super().use(path, depth, stamp, ttl_s, pin)

    def tend(self, now_s: float) -> float:
        while (spill_s := self._spill_due_s()) <= now_s:
            self._start_spill(now_s)
        due_s = Tier.tend(self, now_s)
        return spill_s if spill_s < due_s else due_s

    def spill_all(self, now_s: float) -> None:
        """Spill every use that waits, due or not. `send` must finish each before it returns."""
        while self._backlog:
            self._start_spill(now_s)

    def finish_spill(self, spill: Spill) -> None:
        """Hand the tier below as much of the spill as was not evicted on the way."""
        self._leaving = None
        if depth := min(spill.depth, self.depth(spill.path)):
            for end, ttl_s in self.marks(spill.path, depth):
                if ttl_s > SHORT_TTL_S:
                    self.below.use(spill.path, end, spill.stamp, ttl_s)

    def _drop_renewed(self) -> None:
        """Forget the uses that later ones have renewed in full. They have nothing to spill."""
        self._waiting = {
            order: use
            for order, use in self._waiting.items()
            if self.depth_since(use[0], order) > self.depth_since(use[0], order + 1)
        }
        self._backlog = sorted(self._waiting)
        self._most_waiting = 2 * len(self._waiting) + 8

    def _spill_due_s(self) -> float:
        if self._leaving or not self._backlog:
            return inf
        order = self._backlog[0]
        crowded = self._warm_pages + self._demand_pages > self._watermark_pages
        if crowded or order <= self._latest_spilled:
            return -inf
        return deadline(self._waiting[order][1], self.ttl_s)

    def _start_spill(self, now_s: float) -> None:
        """Take the oldest use. There is nothing to do if later ones have renewed all of it."""
        order = heappop(self._backlog)
        path, time_s = self._waiting.pop(order)
        depth, renewed = self.depth_since(path, order), self.depth_since(path, order + 1)
        wanted = self.limits.pop(order, self.usual_limit)
        if order > self._latest_spilled:
            self._latest_spilled = order
            self._warm_pages -= self.pages(depth) - self.pages(renewed)
        if depth == renewed or deadline(time_s, self.ttl_below_s) <= now_s:
            return
        marks = self.marks(path, depth)
        depth = max([end for end, ttl_s in marks if ttl_s > SHORT_TTL_S], default=0)
        depth = int(min(depth, wanted))
        if depth <= renewed:
            return
        pages = self.pages(depth) - self.pages(min(depth, self.below.depth(path)))
        self._leaving = Spill(path, depth, (order, time_s), pages)
        self._send(self._leaving, now_s)

    def _awaits_spill(self, order: int, ttl_s: float) -> bool:
        if ttl_s <= SHORT_TTL_S or ttl_s <= self.ttl_s:
            return False
        return self._first_unspilled() <= order

    def _first_unspilled(self) -> float:
        waiting = self._backlog[0] if self._backlog else inf
        return min(waiting, self._leaving.stamp[0]) if self._leaving else waiting

    def _cut_tail(self, holding: Holding, pages: int, floor: int = 0) -> int:
        warm = holding.uses[0][0] > self._latest_spilled
        pages = Tier._cut_tail(self, holding, pages, floor)
        if warm:
            self._warm_pages -= pages
        return pages
