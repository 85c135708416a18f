"""The reach of calls whose prompts are known by their hashes, under their provider's rules."""

from collections.abc import Callable, Sequence
from math import inf

from kvsim.audits.reach import Reach, Span, kind_of
from kvsim.cache import stairs
from kvsim.prefix.tree import Path, SentPrefixes
from kvsim.request import NO_TTL, Mark, Request
from kvsim.rules.base import Rules
from kvsim.rules.ledger import Ledger, strand_at
from kvsim.rules.providers import Providers
from kvsim.traces.logs.call import Call

type Placement = Callable[[Call], Sequence[Mark]]
"""Other breakpoints for a call than those that it had."""

_MOST_HITS = 24  # for one call; a shorter match than these would hardly ever decide


class _Entries:
    """Every entry so far, as if none ever expired."""

    def __init__(self) -> None:
        self.sent = SentPrefixes()
        self._ledger = Ledger()
        self._numbers: dict[tuple[int, int], int] = {}
        self._users: dict[int, list[tuple[int, int]]] = {}  # by strand, a staircase of entries

    def __len__(self) -> int:
        return len(self._numbers)

    def number(self, path: Path, end: int) -> int:
        return self._numbers.setdefault((strand_at(path, end), end), len(self._numbers))

    def at_breakpoints(
        self, request: Request, rules: Rules, marks: Sequence[Mark]
    ) -> tuple[list[tuple[int, int]], list[Span]]:
        hits: list[tuple[int, int]] = []
        limit = marks[-1][0]
        while len(hits) < _MOST_HITS and (
            end := rules.read(request, marks, limit, self._ledger, -inf)
        ):
            hits.append((self.number(request.path, end), end))
            limit = end - 1
        beyond = self._ledger.longest(request.path, 1, marks[-1][0], -inf)
        for end, _ in marks:
            self._ledger.write(request.path, end, 0, inf)
        return hits, [(beyond, "lookback", "")]

    def by_last_use(
        self, request: Request, rules: Rules, stored: int
    ) -> tuple[list[tuple[int, int]], int]:
        """Where every prefix is stored, each call is an entry. A token's last user counts."""
        entry = self._numbers[-1, len(self._numbers)] = len(self._numbers)
        hits = []
        for strand, start, end in request.path:
            if start < stored:
                steps = self._users.setdefault(strand, [])
                for user, depth in stairs.covering(steps, start, end):
                    hits.append(
                        (user, rules.read(request, (), min(depth, end), self._ledger, -inf))
                    )
                stairs.lift(steps, (entry, min(end, stored)))
        return [hit for hit in hits[::-1] if hit[1]], entry


def reach_of_prompts(
    calls: Sequence[Call], providers: Providers, place: Placement | None = None
) -> list[Reach]:
    entries, reaches = _Entries(), []
    for call in calls:
        request, prompt = call.request, call.prompt
        assert request
        # Token blocks do not show content blocks, so the look-back cannot be counted.
        counted = not isinstance(request.blocks, int)
        implicit = not place and (not prompt or prompt.automatic)
        rules = providers.rules(call.model, prompt.provider if prompt else None, counted, implicit)
        automatic = rules.parameters.mechanism == "prefix"
        marks = rules.breakpoints(request)
        if place and not automatic:
            marks = [mark for mark in place(call) if mark[0] >= rules.parameters.minimum]
        elif prompt and not prompt.automatic:
            marks = [mark for mark in marks if mark[0] in dict(request.breakpoints or ())]
        elif (
            marks and not automatic and rules.parameters.minimum <= call.system_tokens < marks[0][0]
        ):
            marks = [(call.system_tokens, marks[0][1]), *marks]
        usual_s = providers.usual_ttl_s(rules, call.model, prompt.retention if prompt else None)
        hits: list[tuple[int, int]] = []
        spans: list[Span] = []
        if marks and automatic:
            hits, entry = entries.by_last_use(request, rules, marks[-1][0])
            written = [(entry, marks[-1][0], usual_s)]
        else:
            if marks:
                hits, spans = entries.at_breakpoints(request, rules, marks)
            written = [
                (entries.number(request.path, e), e, usual_s if t == NO_TTL else t)
                for e, t in marks
            ]
        sent = entries.sent.add(request.path, request.named_tokens)
        cause = rules.why_unstored(request, sent)
        spans.append(
            (sent, "not_marked" if cause == "partial_block" and not automatic else cause, "")
        )
        read = call.usage.read if call.usage else 0
        # A read of far more than the log had sent shows a cache that was warm before it.
        warm = read if read > 1.1 * sent + 128 else 0
        # It ended at a breakpoint, whose own position is only an estimate.
        written = [(e, warm if abs(end - warm) < warm / 16 else end, t) for e, end, t in written]
        reaches.append(Reach(call, hits, written, spans, kind_of(call, rules), len(entries), warm))
    return reaches
