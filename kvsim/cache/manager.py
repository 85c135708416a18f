"""A request's life in one worker's cache: admit, publish, release."""

from collections.abc import Sequence
from math import inf

from kvsim.cache.moves import Lease, Read
from kvsim.prefix.tree import Path, clip
from kvsim.request import SHORT_TTL_S, Mark, Request
from kvsim.rules.ledger import Ledger
lazy from kvsim.cache.fleet import FleetCache


class CacheManager:
    """A request computes into pages of its own, which enter the cache when it publishes them.

    The time may be simulated or the wall clock's. The caller tends the tiers after each change.
    """

    def __init__(
        self, fleet: FleetCache, worker: int, ledger: Ledger, group: Sequence[int]
    ) -> None:
        """`group` has the workers that share a tier with this one, and so share the ledger."""
        self.cache = cache = fleet.caches[worker]
        self.worker = worker
        self.group = group
        self._fleet = fleet
        self._vram = cache.vram
        self._depth = cache.depth if cache.lower else cache.vram.depth
        self._book, self._history, self._listener = fleet.book, fleet.history, fleet.listener
        self._ledger = ledger
        # The last of several tiers changes only when a spill lands, which tends it.
        self._tended = cache.tiers[:-1] or cache.tiers

    def serve(self, request: Request, now_s: float) -> Lease:
        """A request's whole life, at one instant."""
        lease = self.admit(request, request.prompt_tokens, now_s)
        if lease.loads:
            self.load(lease, now_s)
            self.loaded(lease)
        self.publish(lease, now_s)
        self.finish(lease, request.prompt_tokens, now_s)
        self.tend(now_s)
        return lease

    def tend(self, now_s: float) -> None:
        for tier in self._tended:
            tier.tend(now_s)

    def would_read(self, request: Request, now_s: float) -> int:
        """How many tokens the request would read here. Changes nothing."""
        resident = self._depth(request.path)
        if resident > request.stored_tokens:
            resident = request.stored_tokens
        if not resident:
            return 0
        return self._book[request.model].read(request, request.marks, resident, self._ledger, now_s)

    def most_read(self, request: Request, resident: int) -> int:
        """The most that the request could read on any worker that holds `resident` tokens of it."""
        rules, resident = self._book[request.model], min(resident, request.stored_tokens)
        ledger = self._ledger.anywhere or self._ledger
        return rules.read(request, request.marks, resident, ledger, -inf) if resident else 0

    def fits(self, request: Request, tokens: int, spare_pages: int) -> bool:
        """Whether `tokens` of the request fit, given that it shares what others have pinned."""
        vram = self._vram
        shared = min(vram.pinned_depth(request.path), request.stored_tokens)
        return vram.pages(tokens) - vram.pages(shared) + spare_pages <= vram.free_pages

    def admit(
        self,
        request: Request,
        tokens: int,
        now_s: float,
        visible_tokens: int | None = None,
        unread_cause: str = "in_flight",
    ) -> Lease:
        """Look the request up, pin what VRAM has of it, and reserve the rest of `tokens`.

        It reads no more than `visible_tokens`, for the reason `unread_cause`.
        """
        path, vram, ledger = request.path, self._vram, self._ledger
        rules, marks, stored = self._book[request.model], request.marks, request.stored_tokens
        pinned = resident = vram.pin(path, stored, tokens)
        if self.cache.lower and resident < stored:
            resident = min(self.cache.depth(path), stored)
        read = readable = rules.read(request, marks, resident, ledger, now_s) if resident else 0
        if visible_tokens is not None and visible_tokens < read:
            read = rules.read(request, marks, visible_tokens, ledger, now_s)
        loads: Sequence[Read] = ()
        read_marks = vram.marks(path, read if read < pinned else pinned)
        if read > pinned:
            loads, loaded_marks = self.cache.loads(path, pinned, read)
            read_marks += loaded_marks
        writes = _write_marks(marks, read) if len(marks) > 1 else marks if stored > read else ()
        stamp = (next(self._fleet.orders), now_s)
        lease = Lease(
            request, rules, self.worker, stamp, read, loads, read_marks, writes, pinned, []
        )
        if self._history:
            self._history.explain(lease, resident, readable, unread_cause, ledger)
        if self._fleet.policy:
            self._fleet.rank(lease)
        if read and vram.spills and not vram.spills.usual_limit:
            vram.spills.limits[stamp[0]] = read
        if read and rules.parameters.mechanism == "entries":
            for end in (read, *(end for end, _ in marks if end < read)):
                ledger.renew(path, end, now_s)
        if self.cache.lower:
            self.cache.renew_copies(path, stored, stamp)
        return lease

    def load(self, lease: Lease, now_s: float) -> float:
        """Start the lease's reads from lower tiers, and return when the last one ends."""
        load, tiers = self._listener.load, self.cache.tiers
        return max(
            [load(tiers[read.level], self._vram, lease, read, now_s) for read in lease.loads]
        )

    def loaded(self, lease: Lease) -> None:
        """The reads from lower tiers have arrived in VRAM."""
        self._store(lease, lease.read_marks, lease.read_tokens)

    def publish(self, lease: Lease, now_s: float) -> None:
        """The prompt is computed: from now on, others can read what the request writes."""
        if lease.rules.parameters.mechanism == "entries":
            self._write_entries(lease, lease.request.marks, now_s)
        lease.published = True
        self._store(lease, lease.write_marks, lease.request.stored_tokens)

    def finish(self, lease: Lease, tokens: int, now_s: float) -> None:
        """Free the request's `tokens` of memory, keeping its reply where the rules say so."""
        if lease.request.reply_tokens and lease.rules.parameters.cache_output:
            self._keep_reply(lease, now_s)
        self._vram.unpin(lease.request.path, lease.pinned_tokens, tokens)

    def preempt(self, lease: Lease, tokens: int, computed_tokens: int, now_s: float) -> Path:
        """Free the request's memory. Its whole pages stay, unshared, at the path returned."""
        stamp = (next(self._fleet.orders), now_s)
        pinned = lease.pinned_tokens
        end = max(pinned, computed_tokens - computed_tokens % self._vram.page_tokens)
        parked = clip(lease.request.path, pinned)
        if end > pinned:
            parked += ((-stamp[0], pinned, end),)  # a strand that no prompt has
        if end:
            self._vram.use(parked, end, stamp, SHORT_TTL_S)
        self._vram.unpin(lease.request.path, pinned, tokens)
        if self._listener.holds_bytes:
            self._listener.wrote(self._vram, lease, parked, end)
        return parked

    def _store(self, lease: Lease, marks: Sequence[Mark], depth: int) -> None:
        """Turn the request's own pages, up to `depth`, into pinned pages of the cache."""
        path, vram = lease.request.path, self._vram
        for end, ttl_s in marks:
            vram.use(path, end, lease.stamp, ttl_s, lease.pinned_tokens)
            if end > lease.pinned_tokens:
                lease.pinned_tokens = end
        if not marks and depth:
            vram.use(path, depth, lease.stamp)
        if self._listener.holds_bytes:
            self._listener.wrote(vram, lease, path, depth)

    def _keep_reply(self, lease: Lease, now_s: float) -> None:
        request, parameters = lease.request, lease.rules.parameters
        if (end := lease.rules.with_reply(request)) > request.stored_tokens:
            marks = [(end, request.marks[-1][1] if request.marks else parameters.breakpoint_ttl)]
            if parameters.mechanism == "entries":
                self._write_entries(lease, marks, now_s)
            self._store(lease, marks, end)
            spills, ttl_s = self._vram.spills, marks[0][1]
            if spills and not self._fleet.offloads_replies:
                limit = min(spills.usual_limit, request.stored_tokens)
                spills.limits.setdefault(lease.stamp[0], limit)
                ttl_s = min(ttl_s, self._vram.ttl_s)
            if self._history:
                self._history.record_reply(lease, (end, ttl_s))

    def _write_entries(self, lease: Lease, marks: Sequence[Mark], now_s: float) -> None:
        if not marks:
            return
        path = lease.request.path
        # Blocks return only by being written, so this is where evictions have to be learnt.
        if self._ledger.longest(path, self.cache.depth(path) + 1, marks[-1][0], -inf):
            assert self._history
            resident = max(self._history.depth_on(worker, path, now_s) for worker in self.group)
            self._ledger.evict(path, resident, marks[-1][0])
        for end, ttl_s in marks:
            if end > lease.read_tokens:
                self._ledger.write(path, end, lease.stamp[1], self.cache.lifetime_s(ttl_s))


def _write_marks(breakpoints: Sequence[Mark], read_tokens: int) -> list[Mark]:
    """The breakpoints past the hit, without those that a later one outlasts."""
    marks: list[Mark] = []
    for mark in breakpoints:
        if mark[0] > read_tokens:
            while marks and marks[-1][1] <= mark[1]:
                marks.pop()
            marks.append(mark)
    return marks
