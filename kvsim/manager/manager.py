"""A request's life in one worker's cache: admit, publish, release."""

from collections.abc import Callable, Sequence

from kvsim.cache.hierarchy import Cache
from kvsim.manager.causes import History
from kvsim.manager.lease import Lease
from kvsim.prefix.tree import Path, clip
from kvsim.request import SHORT_TTL_S, Mark, Request
from kvsim.rules.book import RuleBook
from kvsim.rules.ledger import Ledger


class Manager:
    """A request computes into pages of its own, which enter the cache when it publishes them.

    The caller expires the tiers before a call, and trims them after it.
    """

    def __init__(
        self, cache: Cache, book: RuleBook, history: History, ledger: Ledger, group: range
    ) -> None:
        """`group` has the workers that share a tier with this one, and so share the ledger."""
        self.cache = cache
        # Told of each prefix (path, depth) that a request's own pages complete in VRAM.
        self.on_write: Callable[[Lease, Path, int], None] | None = None
        self.on_admit: Callable[[Lease], None] | None = None
        self._vram = cache.vram
        self._book = book
        self._history = history
        self._ledger = ledger
        self._group = group
        self._worker = history.join(cache)

    def would_read(self, request: Request, now_s: float) -> int:
        """How many tokens the request would read here. Changes nothing."""
        rules = self._book[request.model]
        marks = rules.breakpoints(request)
        resident = min(self.cache.depth(request.path), marks[-1][0]) if marks else 0
        return rules.read(request, marks, resident, self._ledger, now_s) if resident else 0

    def fits(self, request: Request, tokens: int, free_pages: float) -> bool:
        """Whether `tokens` of the request fit, given that it shares what others have pinned."""
        pages = self._vram.pages(tokens)
        if pages <= free_pages:
            return True
        marks = self._book[request.model].breakpoints(request)
        shared = min(self._vram.pinned_depth(request.path), marks[-1][0]) if marks else 0
        return pages - self._vram.pages(shared) <= free_pages

    def admit(
        self,
        request: Request,
        tokens: int,
        now_s: float,
        visible_tokens: int | None = None,
        resumed: bool = False,
        unread_cause: str = "in_flight",
    ) -> Lease:
        """Look the request up, pin what VRAM has of it, and reserve the rest of `tokens`.

        It reads no more than `visible_tokens`, for the reason `unread_cause`. If it is `resumed`
        after preemption, its misses have been explained already.
        """
        path, vram, ledger = request.path, self._vram, self._ledger
        rules = self._book[request.model]
        marks = rules.breakpoints(request)
        stored = marks[-1][0] if marks else 0
        pinned = resident = min(vram.depth(path), stored)
        if self.cache.lower and resident < stored:
            resident = min(self.cache.depth(path), stored)
        read = readable = rules.read(request, marks, resident, ledger, now_s) if resident else 0
        if visible_tokens is not None and visible_tokens < read:
            read = rules.read(request, marks, visible_tokens, ledger, now_s)
        writes = _write_marks(marks, read)
        reads, read_marks = self.cache.read(path, read)
        stamp = self._history.stamp(now_s)
        lease = Lease(
            request, rules, self._worker, stamp, marks, stored, read, reads, read_marks, writes,
            pinned, {},
        )  # fmt: skip
        if not resumed:
            self._history.explain(lease, (readable, unread_cause), resident, ledger)
        self._history.record(lease, stored)
        if self.on_admit:
            self.on_admit(lease)
        if read and rules.parameters.mechanism == "entries":
            for end in (read, *(end for end, _ in marks if end < read)):
                ledger.renew(path, end, now_s)
        if self.cache.lower:
            self.cache.renew_copies(path, stored, stamp)
        vram.move_pin(path, 0, pinned)
        vram.reserve(vram.pages(tokens) - vram.pages(pinned))
        return lease

    def loaded(self, lease: Lease) -> None:
        """The reads from lower tiers have arrived in VRAM."""
        self._store(lease, lease.read_marks, lease.read_tokens)

    def publish(self, lease: Lease) -> None:
        """The prompt is computed: from now on, others can read what the request writes."""
        if lease.rules.parameters.mechanism == "entries":
            self._write_entries(lease, lease.breakpoints)
        lease.published = True
        self._store(lease, lease.write_marks, lease.stored_tokens)

    def finish(self, lease: Lease, tokens: int) -> None:
        """Free the request's `tokens` of memory, keeping its reply where the rules say so."""
        request, rules = lease.request, lease.rules
        if request.reply_tokens and rules.parameters.cache_output:
            end = rules.with_reply(request)
            if end > lease.stored_tokens:
                ttl_s = rules.parameters.breakpoint_ttl
                marks = [(end, lease.breakpoints[-1][1] if lease.breakpoints else ttl_s)]
                if rules.parameters.mechanism == "entries":
                    self._write_entries(lease, marks)
                self._store(lease, marks, end)
                self._history.record_reply(lease, marks[0])
        self._release(lease, tokens)

    def preempt(self, lease: Lease, tokens: int, computed_tokens: int, now_s: float) -> Path:
        """Free the request's memory. Its whole pages stay, unshared, at the path returned."""
        stamp = self._history.stamp(now_s)
        pinned = lease.pinned_tokens
        end = max(pinned, computed_tokens - computed_tokens % self._vram.page_tokens)
        parked = clip(lease.request.path, pinned)
        if end > pinned:
            parked += ((-stamp[0], pinned, end),)  # a strand that no prompt has
        if end:
            self._vram.use(parked, end, stamp, SHORT_TTL_S)
        self._release(lease, tokens)
        if self.on_write:
            self.on_write(lease, parked, end)
        return parked

    def _store(self, lease: Lease, marks: Sequence[Mark], depth: int) -> None:
        """Turn the request's own pages, up to `depth`, into pinned pages of the cache."""
        path, vram = lease.request.path, self._vram
        for end, ttl_s in marks:
            vram.use(path, end, lease.stamp, ttl_s)
        if depth and not marks:
            vram.use(path, depth, lease.stamp)
        if depth > lease.pinned_tokens:
            vram.move_pin(path, lease.pinned_tokens, depth)
            vram.reserve(vram.pages(lease.pinned_tokens) - vram.pages(depth))
            lease.pinned_tokens = depth
        if self.on_write:
            self.on_write(lease, path, depth)

    def _release(self, lease: Lease, tokens: int) -> None:
        vram = self._vram
        vram.move_pin(lease.request.path, lease.pinned_tokens, 0)
        vram.reserve(vram.pages(lease.pinned_tokens) - vram.pages(tokens))

    def _write_entries(self, lease: Lease, marks: Sequence[Mark]) -> None:
        if not marks:
            return
        path = lease.request.path
        # Blocks return only by being written, so this is where evictions have to be learnt.
        resident = max(self._history.depth_on(worker, path) for worker in self._group)
        self._ledger.forget(path, resident, marks[-1][0])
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
