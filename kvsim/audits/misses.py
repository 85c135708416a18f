"""Gives every token that a call did not read one cause, and a price."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from kvsim.audits.bill import Bill
from kvsim.audits.reach import Reach, Span
from kvsim.audits.replay import EXPIRED, STRICT, Replayed, replay
from kvsim.manager.causes import CAUSES as RUN_CAUSES
from kvsim.pricing.rates import Usage
from kvsim.units import format_seconds

_NOT_IN_LOGS = ("evicted", "other_worker", "recomputed")
CAUSES = {cause: text for cause, text in RUN_CAUSES.items() if cause not in _NOT_IN_LOGS} | {
    "isolated": "sent before by another workspace",
    "compaction": "the history was replaced by a summary",
    "model_switch": "cached for another model",
    "new_subagent": "a subagent's first prompt",
    "unexplained": "the log does not show why",
}


class Miss(Struct, gc=False):
    call: int
    cause: str
    tokens: int
    cost_usd: float  # over what reading them would have cost
    detail: str


def find_misses(
    reaches: Sequence[Reach], bill: Bill, estimated: bool, *usages: Usage
) -> list[list[Miss]]:
    """For each account of what was read. Positions within a prompt may be `estimated`."""
    strict = replay(reaches, STRICT)
    return [list(_explain(reaches, strict, usage, bill, estimated)) for usage in usages]


def _explain(
    reaches: Sequence[Reach], strict: Replayed, usage: Usage, bill: Bill, estimated: bool
) -> Iterator[Miss]:
    rates, missed = bill.rates, usage.prompt - usage.read
    extra = (rates.input_cost(usage) - rates.read * usage.prompt / 1e6) / (missed + (missed == 0))
    rows = zip(
        reaches,
        *(np.asarray(array).tolist() for array in (usage.read, strict.usage.read, extra)),
        strict=True,
    )
    for index, (reach, read, expected, token_usd) in enumerate(rows):
        call, done = reach.call, read
        # A recorded read that is close to the end of an entry was a hit on that entry.
        near = read + (max(160, read // 16) if estimated else max(16, read // 100)) * bool(
            read and call.usage
        )
        spans: list[Span] = []
        if expected > near:
            before = call.previous.usage if call.previous and not reach.automatic else None
            if before and before.prompt - before.input <= near:
                spans.append((expected, "not_marked", "the request before left it unmarked"))
            spans.append((expected, "unexplained", ""))
        if (obstacle := strict.obstacles.get(index)) and reach.hits[0][1] > near:
            idle_s = call.start_s - obstacle[1]
            if obstacle[0] != EXPIRED:
                spans.append((reach.hits[0][1], "in_flight", ""))
            elif idle_s < 1e12:
                spans.append((reach.hits[0][1], "expired", f"idle for {format_seconds(idle_s)}"))
        spans += [span for span in reach.spans if span[0] > near or not estimated]
        for end, cause, detail in (*spans, (call.prompt_tokens, "new", "")):
            if (tokens := min(end, call.prompt_tokens) - done) > 0:
                yield Miss(index, cause, tokens, tokens * token_usd, detail)
                done += tokens
