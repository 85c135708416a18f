"""Caching at breakpoints, each of which looks back a limited number of positions for a match."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from math import inf

from kvsim.request import MAX_BREAKPOINTS, NO_TTL, REPLY_KINDS, Blocks, Kind, Mark, Request
from kvsim.rules.base import Parameters
from kvsim.rules.ledger import Ledger


class BlockRules:
    """Every block up to the last breakpoint is written, and a hit may end at any of them."""

    _unmatched_cause = "partial_block"

    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters

    def breakpoints(self, request: Request) -> Sequence[Mark]:
        parameters = self.parameters
        marks = request.breakpoints or ()
        if request.breakpoints is None or parameters.automatic:
            end = request.whole_tokens
            if end and not (marks and marks[-1][0] == end):
                marks = (*marks, (end, NO_TTL))
        return [
            (end, parameters.breakpoint_ttl if ttl_s == NO_TTL else ttl_s)
            for end, ttl_s in marks
            if end >= parameters.minimum
        ]

    def read(
        self, request: Request, marks: Sequence[Mark], resident: int, ledger: Ledger, now_s: float
    ) -> int:
        # A later breakpoint's hit is never shorter than an earlier one's.
        for end, _ in reversed(marks):
            low = max(self._window_start(request, end), self.parameters.minimum)
            high = min(end, resident)
            if high >= low and (hit := self._longest(request, low, high, ledger, now_s)):
                return hit
        return 0

    def why_unread(
        self, request: Request, marks: Sequence[Mark], resident: int, ledger: Ledger
    ) -> list[tuple[int, str]]:
        minimum = self.parameters.minimum
        return [
            (self.read(request, marks, resident, ledger, -inf), "expired"),
            (self._longest(request, minimum, resident, ledger, -inf), "lookback"),
            (resident, "below_minimum" if resident < minimum else self._unmatched_cause),
        ]

    def why_unstored(self, request: Request, depth: int) -> str:
        if request.breakpoints is None:
            return "below_minimum" if depth < self.parameters.minimum else "partial_block"
        marked = self.parameters.automatic or request.breakpoints
        if marked and (depth < self.parameters.minimum or not self.breakpoints(request)):
            return "below_minimum"
        return "not_marked"

    def with_reply(self, request: Request) -> int:
        """A reply extends only a prompt that is stored to its end."""
        marks = self.breakpoints(request)
        whole = marks and marks[-1][0] == request.prompt_tokens
        return request.prompt_tokens + request.reply_tokens if whole else 0

    def _longest(self, request: Request, low: int, high: int, ledger: Ledger, now_s: float) -> int:
        """The longest prefix from `low` to `high` tokens at which a hit may end, or 0."""
        blocks = request.blocks
        if isinstance(blocks, int):
            end = high - high % blocks
        else:
            index = bisect_right(blocks.ends, high)
            end = blocks.ends[index - 1] if index else 0
        return end if end >= low else 0

    def _window_start(self, request: Request, end: int) -> int:
        """The shortest prefix that a breakpoint at `end` reaches. It is its own first position."""
        blocks, parameters = request.blocks, self.parameters
        if not isinstance(blocks, Blocks):
            return end - parameters.lookback * parameters.position_tokens + 1
        index = bisect_left(blocks.ends, end)
        if parameters.positions == "blocks":
            return blocks.ends[max(0, index - parameters.lookback + 1)]
        left = parameters.lookback
        while index:
            left -= self._ends_position(blocks.kinds[index - 1], blocks.kinds[index])
            if not left:
                break
            index -= 1
        return blocks.ends[index]

    def _ends_position(self, kind: Kind, following: Kind) -> bool:
        if self.parameters.positions == "turns":
            return kind not in REPLY_KINDS and kind != following
        return kind != following or kind not in ("tool_use", "tool_result")


class EntryRules(BlockRules):
    """A hit may end only at a live entry, which an earlier request's breakpoint wrote."""

    _unmatched_cause = "not_marked"

    def _longest(self, request: Request, low: int, high: int, ledger: Ledger, now_s: float) -> int:
        return ledger.longest(request.path, low, high, now_s)


def breakpoint_faults(ttls_s: Sequence[float]) -> Iterator[str]:
    """Why a request could not have breakpoints with these TTLs, in this order."""
    if len(ttls_s) > MAX_BREAKPOINTS:
        yield f"{len(ttls_s)} breakpoints, automatic or not; keep at most {MAX_BREAKPOINTS}"
    if (given := [ttl_s for ttl_s in ttls_s if ttl_s != NO_TTL]) != sorted(given, reverse=True):
        yield "a 1h breakpoint follows a 5m one; put the longer TTL first"
