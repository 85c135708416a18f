"""One tier's contents: what is resident, what is pinned, and what leaves next."""

from bisect import insort
from collections.abc import Set
from heapq import heappop, heappush
from math import inf

from msgspec import Struct

from kvsim.cache import stairs
from kvsim.cache.moves import Listener, Spill, Stamp
from kvsim.cache.spill import SpillQueue
from kvsim.prefix.tree import Path
from kvsim.request import NO_TTL, SHORT_TTL_S, Mark
from kvsim.units import deadline
lazy from kvsim.cache.ranked import Ranking

type _Ticket = tuple[int, int, float, int]
"""(order, -start, time, strand), so that deeper strands leave first."""


class Level(Struct, frozen=True):
    """A kind of tier. A fleet has one for each `shared_by` workers."""

    name: str
    capacity_pages: float
    ttl_s: float
    shared_by: int = 1
    spill_watermark: float = 1.0


class Holding(Struct, gc=False):
    """The resident part of one strand: the tokens from its start to `end`."""

    strand: int
    start: int
    end: int
    uses: list[tuple[int, int, float]]  # a staircase of (order, end, time)
    pins: list[int]  # the sorted ends of the pins, after `start` as a floor
    # A staircase of (breakpoint TTL, end). None while no block here has such a TTL.
    ttls: list[tuple[float, int]] | None = None
    ticket: _Ticket | None = None
    queue_ttl_s: float = NO_TTL


class Tier:
    """A prefix-closed set of tokens under a TTL, and under LRU unless it has a `ranking`.

    A parent is used whenever its child is, and takes on its TTL if that is longer. So the oldest
    tokens, and the first to expire, are always the tail of a strand, and no block outlives its
    parent. Strands queue by the age of their tails, in one heap for each breakpoint TTL.

    Memory is counted in pages, each charged to the tokens at its start. Adding never evicts:
    the owner calls `trim` once it has spilled what it can.
    """

    def __init__(
        self,
        level: Level,
        page_tokens: int,
        listener: Listener,
        place: tuple[int, int] = (0, 0),
        spills: SpillQueue | None = None,
        ranking: Ranking | None = None,
    ) -> None:
        self.capacity_pages = pages if (pages := level.capacity_pages) == inf else int(pages)
        self.page_tokens = page_tokens
        self.ttl_s = level.ttl_s
        self.place = place  # the number of its level, and of its first worker
        self.spills = spills
        self.used_pages = 0
        self.free_pages = self.capacity_pages  # those that are neither pinned nor reserved
        self.evicted_pages = 0
        # Pages of running requests that are not in the cache, and so cannot be shared.
        self.reserved_pages = 0
        self.demand_pages = 0  # the same, less what decoding has taken since a request changed it
        self.has_breakpoint_ttls = False
        self.ages = (
            self.ttl_s != inf or spills is not None
        )  # whether anything here can expire or spill
        self._listener = listener
        self._ranking = ranking
        self._holdings: dict[int, Holding] = {}
        self._untimed: list[_Ticket] = []
        self._queues = {NO_TTL: self._untimed}
        self._due_s = inf  # what `tend` last returned
        self._quiet_until_s = -inf  # nothing expires before this

    def pages(self, tokens: int) -> int:
        """The pages of a prefix of `tokens` tokens."""
        return -(-tokens // self.page_tokens)

    def __contains__(self, strand: int) -> bool:
        return strand in self._holdings

    def depth(self, path: Path) -> int:
        """How many leading tokens of `path` are resident."""
        end = 0
        for strand, start, end in path:
            holding = self._holdings.get(strand)
            if holding is None:
                return start
            if holding.end < end:
                return holding.end
        return end

    def pinned_depth(self, path: Path) -> int:
        """How many leading tokens of `path` are pinned."""
        end = 0
        for strand, start, end in path:
            holding = self._holdings.get(strand)
            pinned = holding.pins[-1] if holding else start
            if pinned < end:
                return pinned
        return end

    def depth_since(self, path: Path, order: int) -> int:
        """How many leading tokens of `path` were last used by `order` or later."""
        end = 0
        for strand, start, end in path:
            holding = self._holdings.get(strand)
            recent = stairs.reach(holding.uses, order) if holding else 0
            if recent < end:
                return recent or start
        return end

    def marks(self, path: Path, depth: int) -> list[Mark]:
        """The breakpoint TTLs of the first `depth` tokens, which must be resident, in order."""
        if not self.has_breakpoint_ttls:
            return [(depth, NO_TTL)] if depth else []
        ends: dict[float, int] = {}
        for strand, start, end in path:
            if start >= depth:
                break
            end = min(end, depth)
            ttls = self._holdings[strand].ttls or [(NO_TTL, end)]
            for ttl_s, step_end in stairs.covering(ttls, start, end):
                ends[ttl_s] = min(step_end, end)
        return [(end, ttl_s) for ttl_s, end in ends.items()]

    def use(
        self, path: Path, depth: int, stamp: Stamp, ttl_s: float | None = None, pin: float = inf
    ) -> None:
        """Renew the first `depth` tokens.

        With a breakpoint TTL, add those that are missing, and give all of them at least that TTL.
        Without one, they must be resident and keep the TTLs that they have. A request that has a
        `pin` short of `depth` moves it there, in exchange for the pages that it had reserved.
        """
        if self._ranking:
            self._ranking.note(self._holdings, path, depth, stamp)
        if self.spills:
            self.spills.note(self, path, depth, stamp)
        order, time_s = stamp
        page = self.page_tokens
        for strand, start, end in path:
            if start >= depth:
                break
            if end > depth:
                end = depth
            holding = self._holdings.get(strand)
            if holding is None:
                holding = Holding(strand, start, start, [(order, end, time_s)], [start])
                self._holdings[strand] = holding
            else:
                stairs.lift(holding.uses, (order, end, time_s))
            if pin < end:
                pins = holding.pins
                if pins[-1] < end:
                    self.free_pages -= (end - 1) // page - (pins[-1] - 1) // page
                    pins.append(end)
                else:
                    insort(pins, end)
                if pin > start:
                    pins.remove(pin)  # type: ignore[arg-type]
            if ttl_s is not None and (ttl_s != NO_TTL or holding.ttls):
                self._lift_ttl(holding, end, ttl_s)
            elif end <= holding.end:
                continue
            if end > holding.end:
                self.used_pages += (end - 1) // page - (holding.end - 1) // page
                holding.end = end
            if holding.ticket or holding.pins[-1] < holding.end:
                self._enqueue(holding)
        if pin < depth:
            self.reserve((pin - 1) // page - (depth - 1) // page)  # type: ignore[arg-type]

    def pin(self, path: Path, depth: int, tokens: int) -> int:
        """Hold a request's `tokens`: pin what is here of the first `depth`, and reserve the rest.

        Return how many are pinned.
        """
        page, pinned = self.page_tokens, 0
        for strand, start, end in path:
            if start >= depth or (holding := self._holdings.get(strand)) is None:
                break
            pinned = end if end < depth else depth
            if pinned > holding.end:
                pinned = holding.end
            pins = holding.pins
            if pins[-1] < pinned:
                self.free_pages -= (pinned - 1) // page - (pins[-1] - 1) // page
            insort(pins, pinned)
            if pinned < end:
                break
        self.reserve((tokens - 1) // page - (pinned - 1) // page)
        return pinned

    def unpin(self, path: Path, pinned: int, tokens: int) -> None:
        """Let go of a request's `tokens`, of which the first `pinned` stay in the cache."""
        page = self.page_tokens
        for strand, start, end in path:
            if start >= pinned:
                break
            if end > pinned:
                end = pinned
            holding = self._holdings[strand]
            pins = holding.pins
            pins.remove(end)
            if pins[-1] < end:
                self.free_pages += (end - 1) // page - (pins[-1] - 1) // page
                if holding.ticket is None:
                    self._enqueue(holding)
        self.reserve((pinned - 1) // page - (tokens - 1) // page)

    def reserve(self, pages: int) -> None:
        """Set pages aside for a request, or give them back with a negative number."""
        self.reserved_pages = self.demand_pages = self.reserved_pages + pages
        self.free_pages -= pages

    def grow(self, pages: int) -> None:
        """Set pages aside for decoding, which evicts at once and starts no spill."""
        self.reserved_pages += pages
        self.free_pages -= pages
        if self.used_pages + self.reserved_pages > self.capacity_pages:
            self.trim()

    def tend(self, now_s: float) -> float:
        """Spill, expire, then evict. Return when to call again."""
        spill_s = inf
        if spills := self.spills:
            while (spill_s := spills.due_s(self)) <= now_s:
                self.spill_next(now_s)
        due_s = self._quiet_until_s if now_s < self._quiet_until_s else self._expire(now_s)
        if self.used_pages + self.reserved_pages > self.capacity_pages:
            self.trim()
        if spill_s < due_s:
            due_s = spill_s
        if due_s < self._due_s:
            self._listener.wake(self, due_s)
        self._due_s = due_s
        return due_s

    def spill_next(self, now_s: float) -> None:
        """Take the oldest use that waits, due or not."""
        assert self.spills
        if (spill := self.spills.start(self, now_s)) and self._listener.send(self, spill, now_s):
            self.land(spill, now_s)

    def land(self, spill: Spill, now_s: float) -> None:
        """Hand the tier below as much of the spill as was not evicted on the way."""
        assert self.spills
        below, path = self.spills.below, spill.path
        self.spills.leaving, held = None, below.depth(path)
        if depth := min(spill.depth, self.depth(path)):
            for end, ttl_s in self.marks(path, depth):
                if ttl_s > SHORT_TTL_S:
                    below.use(path, end, spill.stamp, ttl_s)
        below.tend(now_s)
        gained = self.pages(below.depth(path)) - self.pages(held)
        self._listener.landed(self, spill, gained if gained > 0 else 0, now_s)

    def trim(self) -> None:
        """Evict unpinned tokens until the tier is within its capacity."""
        excess = self.used_pages + self.reserved_pages - self.capacity_pages
        if self._ranking and excess > 0:
            unspilled = self.spills.first_unspilled() if self.spills else inf
            while excess > 0 and (victim := self._ranking.lowest(self._holdings, unspilled)):
                pages = self._cut_tail(victim[0], int(excess), victim[1])
                self.evicted_pages += pages
                excess -= pages
            self._ranking.restore_pinned()
        while excess > 0:
            queue = self._untimed
            if self.has_breakpoint_ttls:
                queue = min(filter(None, self._queues.values()))
            if holding := self._head(queue):
                pages = self._cut_tail(holding, excess)  # type: ignore[arg-type]
                self.evicted_pages += pages
                excess -= pages
                if holding.ticket is None:
                    heappop(queue)

    def forget(self, strands: Set[int]) -> None:
        """For strands that will not be used again: if nothing ever leaves, their count will do."""
        if self.capacity_pages == inf and not self.ages:
            for strand in self._holdings.keys() & strands:
                del self._holdings[strand]
            self._untimed.clear()

    def check_invariants(self) -> None:
        """What holds between any two events."""
        holdings, pages = self._holdings.values(), self.pages
        pinned = sum(pages(h.pins[-1]) - pages(h.start) for h in holdings)
        forgotten = self.used_pages - sum(pages(h.end) - pages(h.start) for h in holdings)
        assert forgotten == 0 or (forgotten > 0 and self.capacity_pages == inf)
        assert self.used_pages + self.reserved_pages <= self.capacity_pages
        assert self.free_pages == self.capacity_pages - pinned - self.reserved_pages >= 0
        for holding in holdings:
            assert holding.start == holding.pins[0] <= holding.pins[-1] <= holding.end
            assert holding.pins == sorted(holding.pins)
            assert stairs.spans(holding.uses, holding.start, holding.end)
            assert not holding.ttls or stairs.spans(holding.ttls, holding.start, holding.end)
            if holding.pins[-1] < holding.end and (self.ages or self.capacity_pages < inf):
                assert holding.ticket in self._queues[holding.queue_ttl_s]
                assert holding.ticket and holding.ticket[0] <= holding.uses[0][0]
        if spills := self.spills:
            warm = ((h.start, stairs.reach(h.uses, spills.latest + 1)) for h in holdings)
            assert spills.warm_pages == sum(pages(end) - pages(start) for start, end in warm if end)

    def _expire(self, now_s: float) -> float:
        next_s, waits = inf, False
        # Shortest TTL first: cutting a tail can move its strand to a longer TTL's queue.
        for ttl_s, queue in self._queues.items():
            life_s = ttl_s if ttl_s < self.ttl_s else self.ttl_s
            while queue:
                order, _, time_s, _ = queue[0]
                if (due_s := deadline(time_s, life_s)) > now_s:
                    next_s = due_s if due_s < next_s else next_s
                    break
                if holding := self._head(queue):
                    goes_down = ttl_s > SHORT_TTL_S and ttl_s > self.ttl_s
                    if goes_down and self.spills and self.spills.first_unspilled() <= order:
                        waits = True
                        break
                    self._cut_tail(holding, holding.end)
        self._quiet_until_s = -inf if waits else next_s
        return next_s

    def _lift_ttl(self, holding: Holding, end: int, ttl_s: float) -> None:
        if holding.ttls is None:
            holding.ttls = [(NO_TTL, holding.end)] if holding.end > holding.start else []
        stairs.lift(holding.ttls, (ttl_s, end))
        if ttl_s not in self._queues:
            self._queues = dict(sorted({**self._queues, ttl_s: []}.items()))
            self.has_breakpoint_ttls = self.ages = True

    def _enqueue(self, holding: Holding) -> None:
        """See that an unpinned tail has a ticket in its TTL's queue, no later than its last use."""
        if holding.pins[-1] == holding.end:
            holding.ticket = None
            return
        order, _, time_s = holding.uses[0]
        ttl_s = holding.ttls[0][0] if holding.ttls else NO_TTL
        if not holding.ticket or order < holding.ticket[0] or ttl_s != holding.queue_ttl_s:
            holding.ticket = ticket = (order, -holding.start, time_s, holding.strand)
            holding.queue_ttl_s = ttl_s
            heappush(self._queues[ttl_s], ticket)
            self._quiet_until_s = -inf

    def _head(self, queue: list[_Ticket]) -> Holding | None:
        """The strand at the head of a queue. If its ticket is stale, reissue that and say None."""
        ticket = queue[0]
        holding = self._holdings.get(ticket[3])
        if holding is None or holding.ticket is not ticket:
            heappop(queue)
        elif holding.uses[0][0] != ticket[0] or holding.pins[-1] == holding.end:
            heappop(queue)
            holding.ticket = None
            self._enqueue(holding)
        else:
            return holding
        return None

    def _cut_tail(self, holding: Holding, pages: int, floor: int = 0) -> int:
        """Drop up to `pages`, down to `floor`, a pin, a later use or a longer TTL. Say how many."""
        uses, ttls, page = holding.uses, holding.ttls, self.page_tokens
        held_pages = (holding.end - 1) // page + 1
        end = (held_pages - pages) * page
        if end < floor:
            end = floor
        if end < holding.pins[-1]:
            end = holding.pins[-1]
        if len(uses) > 1 and end < uses[1][1]:
            end = uses[1][1]
        if ttls and len(ttls) > 1:
            end = max(end, ttls[1][1])
        pages = held_pages - 1 - (end - 1) // page
        self.used_pages -= pages
        if (spills := self.spills) and uses[0][0] > spills.latest:
            spills.warm_pages -= pages
        if self._listener.holds_bytes:
            self._listener.dropped(self, holding.strand, end, holding.end)
        if end == holding.start:
            del self._holdings[holding.strand]
            holding.ticket = None
            return pages
        holding.end = end
        stairs.cut(uses, end)
        if ttls:
            stairs.cut(ttls, end)
            self._enqueue(holding)
        return pages
