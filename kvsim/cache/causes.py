"""Why each prompt token was not read. docs/concepts.md gives the order of the tests."""

from collections.abc import Iterable, Sequence
from math import inf

from msgspec import Struct

from kvsim.cache import stairs
from kvsim.cache.hierarchy import Hierarchy
from kvsim.cache.moves import Lease, Listener
from kvsim.prefix.tree import Path, forget
from kvsim.prefix.uses import Uses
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

type _Spans = list[tuple[int, str]]
"""(end, cause). Of those that cover a token, the first gives its cause."""


class _Past(Struct, gc=False):
    """What the fleet has been sent of one strand."""

    sent_end: int
    stores: list[tuple[int, int, Lease]]  # a staircase of who last stored each token


class History:
    """What the whole fleet has been sent, and which request last stored each token."""

    def __init__(self, caches: Sequence[Hierarchy], uses: Uses, listener: Listener) -> None:
        self._caches = caches
        self._uses_left = uses.left
        self._listener = listener
        self._pasts: dict[int, _Past] = {}  # by strand

    def forget(self, strands: Iterable[int]) -> None:
        forget(self._pasts, strands)

    def depth_on(self, worker: int, path: Path, now_s: float) -> int:
        """How many leading tokens a worker holds now."""
        self._listener.catch_up(worker, now_s)
        return self._caches[worker].depth(path)

    def record_reply(self, lease: Lease, mark: Mark) -> None:
        lease.read_marks = [*lease.read_marks, mark]
        self._record(lease, mark[0], mark[0], mark[0])

    def explain(
        self, lease: Lease, resident: int, readable: int, unread_cause: str, ledger: Ledger
    ) -> None:
        """Record an admission, and fill in its missed tokens from the hit's end to the prompt's.

        `readable` is what it could have read, and `unread_cause` why it read less.
        """
        request, done = lease.request, lease.read_tokens
        sent, spans = self._record(lease, request.named_tokens, request.stored_tokens, resident)
        if sent > done or request.foreign_tokens or request.changed_tokens:
            spans = self._causes(lease, sent, spans, resident, (readable, unread_cause), ledger)
            for end, cause in spans:
                if end > done:
                    lease.missed_tokens.append((cause, end - done))
                    done = end
        lease.missed_tokens.append(("new", request.prompt_tokens - done))

    def _causes(
        self,
        lease: Lease,
        sent: int,
        spans: _Spans,
        resident: int,
        unread: tuple[int, str],
        ledger: Ledger,
    ) -> _Spans:
        """Put every other cause but `new` around the `spans` that are gone."""
        request, rules = lease.request, lease.rules
        known = spans[-1][0] if spans else resident  # what was ever stored
        if resident > lease.read_tokens:
            marks = request.marks
            spans = [span for span in spans if span[0] > resident]
            # Where a lost tail is what put the rest out of reach, its cause covers the rest too.
            if not (spans and rules.read(request, marks, known, ledger, -inf) > resident):
                spans = rules.why_unread(request, marks, resident, ledger) + spans
            spans.insert(0, unread)
        if sent > known:
            spans.append((sent, rules.why_unstored(request, sent)))
        if request.foreign_tokens:
            spans.append((request.foreign_tokens, "isolated"))
        if request.changed_tokens:
            end = max(sent, request.foreign_tokens) + request.changed_tokens
            spans.append((min(end, request.prompt_tokens), "prefix_changed"))
        return spans

    def _record(self, lease: Lease, named: int, stored: int, resident: int) -> tuple[int, _Spans]:
        """Note that a request sends `named` tokens and stores `stored`.

        Return how many were sent before, and why those stored before, past `resident`, are gone.
        """
        sent, order = 0, lease.stamp[0]
        spans: _Spans = []
        for strand, start, end in lease.request.path:
            if start >= named:
                break
            if end > named:
                end = named
            kept = end if end < stored else stored
            past = self._pasts.get(strand)
            if past is None:
                if self._uses_left[strand] == 1:
                    break  # no other request comes this way
                self._pasts[strand] = _Past(end, [(order, kept, lease)] if start < kept else [])
                continue
            if past.sent_end < end:
                sent, past.sent_end = past.sent_end, end
            else:
                sent = end
            if start < kept:
                if resident < kept:
                    for _, stop, last in stairs.covering(past.stores, max(start, resident), kept):
                        spans += self._why_gone(lease, last, min(stop, kept))
                if self._uses_left[strand] > 1:
                    stairs.lift(past.stores, (order, kept, lease))
        return sent, spans

    def _why_gone(self, lease: Lease, last: Lease, end: int) -> _Spans:
        """For tokens up to `end` that the `last` request stored, and that this worker lacks."""
        now_s = lease.stamp[1]
        spans = []
        if last.worker != lease.worker:
            held = self.depth_on(last.worker, lease.request.path, now_s)
            spans.append((min(end, held), "other_worker"))
        if not last.published:
            spans.append((end, "in_flight"))
        lifetime_s = self._caches[last.worker].lifetime_s
        for marked, ttl_s in (*last.read_marks, *last.write_marks):
            if now_s < deadline(last.stamp[1], lifetime_s(ttl_s)):
                spans.append((min(end, marked), "evicted"))
        spans.append((end, "expired"))
        return spans
