"""Why each prompt token was not read. docs/concepts.md gives the order of the tests."""

from collections.abc import Callable
from math import inf

from kvsim.cache import stairs
from kvsim.cache.hierarchy import Cache
from kvsim.cache.moves import Stamp
from kvsim.manager.lease import Lease
from kvsim.prefix.tree import Path, SentPrefixes
from kvsim.request import Mark
from kvsim.rules.ledger import Ledger
from kvsim.units import deadline

CAUSES = {
    "new": "never sent before",
    "prefix_changed": "something earlier in the prompt changed",
    "expired": "idle for longer than the TTL",
    "evicted": "pushed out for lack of room",
    "other_worker": "cached on another worker",
    "lookback": "cached, but beyond the look-back",
    "in_flight": "another request was still writing it",
    "below_minimum": "shorter than the cacheable minimum",
    "isolated": "sent before by another workspace or model",
    "not_marked": "no breakpoint stored it",
    "partial_block": "less than a whole block",
    "recomputed": "cached, but computed all the same",
}


class History:
    """What the whole fleet has been sent, and which request last stored each token."""

    def __init__(self) -> None:
        # For each worker, what brings its cache up to date before another looks into it.
        self.catch_up: dict[int, Callable[[], None]] = {}
        self._caches: list[Cache] = []
        self._order = 0
        self._sent = SentPrefixes()
        self._stored: dict[int, list[tuple[int, int, Lease]]] = {}  # by strand, a staircase

    def join(self, cache: Cache) -> int:
        """Add a worker and return its number."""
        self._caches.append(cache)
        return len(self._caches) - 1

    def depth_on(self, worker: int, path: Path) -> int:
        """How many leading tokens a worker holds now."""
        if catch_up := self.catch_up.get(worker):
            catch_up()
        return self._caches[worker].depth(path)

    def stamp(self, now_s: float) -> Stamp:
        self._order += 1
        return self._order, now_s

    def stored_depth(self, path: Path) -> int:
        """How many leading tokens were ever stored anywhere. No cache holds more."""
        end = 0
        for strand, start, end in path:
            steps = self._stored.get(strand)
            stored = steps[0][1] if steps else start
            if stored < end:
                return stored
        return end

    def record(self, lease: Lease, depth: int) -> None:
        """Note that the request stores its first `depth` tokens."""
        for strand, start, end in lease.request.path:
            if start >= depth:
                break
            step = (lease.stamp[0], end if end < depth else depth, lease)
            if steps := self._stored.get(strand):
                stairs.lift(steps, step)
            else:
                self._stored[strand] = [step]

    def record_reply(self, lease: Lease, mark: Mark) -> None:
        lease.read_marks = [*lease.read_marks, mark]
        self.record(lease, mark[0])

    def explain(
        self, lease: Lease, readable: tuple[int, str], resident: int, ledger: Ledger
    ) -> None:
        """Fill in the lease's missed tokens, walking from the end of the hit to the prompt's.

        `readable` is what it could have read as it was admitted, and why it read less.
        """
        request, rules = lease.request, lease.rules
        known = min(self.stored_depth(request.path), request.named_tokens)
        sent = max(known, self._sent.add(request.path, request.named_tokens))
        known = min(known, lease.stored_tokens)
        done = lease.read_tokens
        spans = self._why_gone(lease, resident, known) if known > resident else []
        if resident > done:
            marks = lease.breakpoints
            # Where a lost tail is what put the rest out of reach, its cause covers the rest too.
            if not (spans and rules.read(request, marks, known, ledger, -inf) > resident):
                spans = rules.why_unread(request, marks, resident, ledger) + spans
        if readable[0] > done:
            spans.insert(0, readable)
        if sent > known:
            spans.append((sent, rules.why_unstored(request, sent)))
        if request.foreign_tokens:
            spans.append((request.foreign_tokens, "isolated"))
        if request.changed_tokens:
            end = max(sent, request.foreign_tokens) + request.changed_tokens
            spans.append((min(end, request.prompt_tokens), "prefix_changed"))
        spans.append((request.prompt_tokens, "new"))
        missed = lease.missed_tokens
        for end, cause in spans:
            if end > done:
                missed[cause] = missed.get(cause, 0) + end - done
                done = end

    def _why_gone(self, lease: Lease, low: int, high: int) -> list[tuple[int, str]]:
        """(end, cause) for stored tokens that this worker lacks, judged by their last users."""
        path, now_s = lease.request.path, lease.stamp[1]
        spans = []
        for strand, start, stop in path:
            start, stop = max(start, low), min(stop, high)
            if start >= stop:
                continue
            for _, end, last in stairs.covering(self._stored[strand], start, stop):
                end = min(end, stop)
                cache = self._caches[last.worker]
                if last.worker != lease.worker:
                    spans.append((min(end, self.depth_on(last.worker, path)), "other_worker"))
                if not last.published:
                    spans.append((end, "in_flight"))
                for marked, ttl_s in (*last.read_marks, *last.write_marks):
                    if now_s < deadline(last.stamp[1], cache.lifetime_s(ttl_s)):
                        spans.append((min(end, marked), "evicted"))
                spans.append((end, "expired"))
        return [span for span in spans if span[0] > low]
