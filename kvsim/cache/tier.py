"""One tier's contents: what is resident, what is pinned, and what leaves next."""

from bisect import insort
from heapq import heappop, heappush
from math import inf

from kvsim.cache import stairs
from kvsim.cache.moves import Drop, Stamp
from kvsim.prefix.tree import Path
from kvsim.request import NO_TTL, Mark
from kvsim.units import deadline

_Ticket = tuple[int, int, float, int]  # order, -start, time, strand: deeper strands leave first


class Holding:
    """The resident part of one strand: the tokens from its start to `end`."""

    __slots__ = ("end", "pins", "queue_ttl_s", "start", "strand", "ticket", "ttls", "uses")

    def __init__(self, strand: int, start: int, use: tuple[int, int, float]) -> None:
        self.strand = strand
        self.start = start
        self.end = use[1]
        self.uses = [use]  # a staircase of (order, end, time)
        # A staircase of (breakpoint TTL, end). None while no block here has such a TTL.
        self.ttls: list[tuple[float, int]] | None = None
        self.pins = [start]  # the sorted ends of the pins, after a floor
        self.ticket: _Ticket | None = None
        self.queue_ttl_s = NO_TTL


class Tier:
    """A prefix-closed set of tokens under LRU and a TTL.

    A parent is used whenever its child is, and takes on its TTL if that is longer. So the oldest
    tokens, and the first to expire, are always the tail of a strand, and no block outlives its
    parent. Strands queue by the age of their tails, in one heap for each breakpoint TTL.

    Memory is counted in pages, each charged to the tokens at its start. Adding never evicts:
    the owner calls `trim` once it has spilled what it can.
    """

    def __init__(self, capacity_pages: float, page_tokens: int, ttl_s: float) -> None:
        self.capacity_pages = capacity_pages
        self.page_tokens = page_tokens
        self.ttl_s = ttl_s
        self.used_pages = 0
        self.pinned_pages = 0
        self.evicted_pages = 0
        # Pages of running requests that are not in the cache, and so cannot be shared.
        self.reserved_pages = 0
        self.has_breakpoint_ttls = False
        self.ages = ttl_s != inf  # whether anything here can expire or spill
        # Whoever holds the bytes sets this to a list, and empties it as it carries the moves out.
        self.drops: list[Drop] | None = None
        self._holdings: dict[int, Holding] = {}
        self._untimed: list[_Ticket] = []
        self._queues = {NO_TTL: self._untimed}

    def pages(self, tokens: int) -> int:
        """The pages of a prefix of `tokens` tokens."""
        return -(-tokens // self.page_tokens)

    def free_pages(self) -> float:
        """Pages that are empty or can be evicted."""
        return self.capacity_pages - self.pinned_pages - self.reserved_pages

    def holds(self, strand: int) -> bool:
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
            return [(depth, NO_TTL)]
        ends: dict[float, int] = {}
        for strand, start, end in path:
            if start >= depth:
                break
            end = min(end, depth)
            ttls = self._holdings[strand].ttls or [(NO_TTL, end)]
            for ttl_s, step_end in stairs.covering(ttls, start, end):
                ends[ttl_s] = min(step_end, end)
        return [(end, ttl_s) for ttl_s, end in ends.items()]

    def use(self, path: Path, depth: int, stamp: Stamp, ttl_s: float | None = None) -> None:
        """Renew the first `depth` tokens.

        With a breakpoint TTL, add those that are missing, and give all of them at least that TTL.
        Without one, they must be resident and keep the TTLs that they have.
        """
        order, time_s = stamp
        page = self.page_tokens
        for strand, start, end in path:
            if start >= depth:
                break
            if end > depth:
                end = depth
            holding = self._holdings.get(strand)
            if holding is None:
                held = start
                holding = self._holdings[strand] = Holding(strand, start, (order, end, time_s))
            else:
                held = holding.end
                stairs.lift(holding.uses, (order, end, time_s))
            if ttl_s is not None and (ttl_s != NO_TTL or holding.ttls):
                self._lift_ttl(holding, held, end, ttl_s)
            elif end <= held:
                continue
            if end > held:
                holding.end = end
                self.used_pages += -held // page - -end // page
            self._enqueue(holding)

    def move_pin(self, path: Path, old_depth: int, new_depth: int) -> None:
        """Move a request's pin from one resident depth to another. Depth 0 is no pin."""
        page = self.page_tokens
        for strand, start, end in path:
            old = old_depth if old_depth < end else end
            new = new_depth if new_depth < end else end
            if old == new:
                continue
            if old <= start and new <= start:
                break
            holding = self._holdings[strand]
            pins = holding.pins
            before = pins[-1]
            if old > start:
                pins.remove(old)
            if new > start:
                insort(pins, new)
            if (after := pins[-1]) != before:
                self.pinned_pages += -before // page - -after // page
                if holding.ticket is None and after < holding.end:
                    self._enqueue(holding)

    def reserve(self, pages: int) -> None:
        """Set pages aside for a request, or give them back with a negative number."""
        self.reserved_pages += pages

    def tend(self, now_s: float) -> float:
        """Expire, then evict. Return when to call again."""
        due_s = self.expire(now_s)
        self.trim()
        return due_s

    def trim(self) -> None:
        """Evict the least recently used unpinned tokens until the tier is within its capacity."""
        excess = self.used_pages + self.reserved_pages - self.capacity_pages
        while excess > 0:
            queue = self._untimed
            if self.has_breakpoint_ttls:
                queue = min(filter(None, self._queues.values()))
            if holding := self._head(queue):
                page = self.page_tokens
                end = (-(-holding.end // page) - int(excess)) * page
                pages = self._cut_tail(holding, end)
                self.evicted_pages += pages
                excess -= pages

    def expire(self, now_s: float) -> float:
        """Drop what has outlived its TTL, and return when to call again."""
        next_s = inf
        # Shortest TTL first: cutting a tail can move its strand to a longer TTL's queue.
        for ttl_s, queue in self._queues.items():
            life_s = ttl_s if ttl_s < self.ttl_s else self.ttl_s
            while queue:
                order, _, time_s, _ = queue[0]
                if (due_s := deadline(time_s, life_s)) > now_s:
                    next_s = due_s if due_s < next_s else next_s
                    break
                if holding := self._head(queue):
                    if self._awaits_spill(order, ttl_s):
                        break
                    self._cut_tail(holding, 0)
        return next_s

    def _awaits_spill(self, order: int, ttl_s: float) -> bool:
        return False

    def _lift_ttl(self, holding: Holding, held: int, end: int, ttl_s: float) -> None:
        if holding.ttls is None:
            holding.ttls = [(NO_TTL, held)] if held > holding.start else []
        stairs.lift(holding.ttls, (ttl_s, end))
        if ttl_s not in self._queues:
            self._queues = dict(sorted({**self._queues, ttl_s: []}.items()))
            self.has_breakpoint_ttls = self.ages = True

    def _enqueue(self, holding: Holding) -> None:
        """See that an unpinned tail has a ticket in its TTL's queue, no later than its last use."""
        order, _, time_s = holding.uses[0]
        ttl_s = holding.ttls[0][0] if holding.ttls else NO_TTL
        if holding.pins[-1] == holding.end:
            holding.ticket = None
        elif not holding.ticket or order < holding.ticket[0] or ttl_s != holding.queue_ttl_s:
            holding.ticket = (order, -holding.start, time_s, holding.strand)
            holding.queue_ttl_s = ttl_s
            heappush(self._queues[ttl_s], holding.ticket)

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

    def _cut_tail(self, holding: Holding, end: int) -> int:
        """Drop back to `end`, or to a pin, a later use or a longer TTL. Return the pages freed."""
        uses, ttls = holding.uses, holding.ttls
        if end < holding.pins[-1]:
            end = holding.pins[-1]
        if len(uses) > 1 and end < uses[1][1]:
            end = uses[1][1]
        if ttls and len(ttls) > 1:
            end = max(end, ttls[1][1])
        pages = -end // self.page_tokens - -holding.end // self.page_tokens
        self.used_pages -= pages
        if self.drops is not None:
            self.drops.append(Drop(holding.strand, end, holding.end))
        if end == holding.start:
            del self._holdings[holding.strand]
            return pages
        holding.end = end
        stairs.cut(uses, end)
        if ttls:
            stairs.cut(ttls, end)
            self._enqueue(holding)
        return pages
