"""Gives every token that a call did not read one cause, and a price."""

from math import inf

import numpy as np
from msgspec import Struct

from kvsim.audits.reach import Span
from kvsim.audits.replay import EXPIRED, STRICT, Replayer
from kvsim.cache.causes import CAUSES as RUN_CAUSES
from kvsim.pricing.bill import Bill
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


def find_misses(replayer: Replayer, usage: Usage, bill: Bill, estimated: bool) -> list[Miss]:
    """Every miss but the new tokens, which are the rest. Positions may be `estimated`."""
    strict, reaches = replayer.run(STRICT), replayer.reaches
    reads, expecteds = np.asarray(usage.read), np.asarray(strict.usage.read)
    # A recorded read that is close to the end of an entry was a hit on that entry.
    margins = np.maximum(160, reads // 16) if estimated else np.maximum(16, reads // 100)
    nears = reads + margins * (reads > 0)
    suspects = {*np.flatnonzero(expecteds > nears).tolist(), *strict.obstacles}
    suspects.update(index for index, reach in enumerate(reaches) if reach.spans)
    tokens_usd, misses = bill.miss_usd_per_token(usage), []
    for index in sorted(suspects):
        reach, done, expected = reaches[index], int(reads[index]), int(expecteds[index])
        call, near = reach.call, int(nears[index]) if reach.call.usage else done
        spans: list[Span] = []
        if expected > near:
            before = call.previous.usage if call.previous and reach.kind != "automatic" else None
            if before and before.prompt - before.input <= near:
                spans.append((expected, "not_marked", "the request before left it unmarked"))
            spans.append((expected, "unexplained", ""))
        if (obstacle := strict.obstacles.get(index)) and reach.hits[0][1] > near:
            idle_s = call.start_s - obstacle[1]
            if obstacle[0] != EXPIRED:
                spans.append((reach.hits[0][1], "in_flight", ""))
            elif idle_s < inf:
                spans.append((reach.hits[0][1], "expired", f"idle for {format_seconds(idle_s)}"))
        spans += [span for span in reach.spans if span[0] > near or not estimated]
        for end, cause, detail in spans:
            if (tokens := min(end, call.prompt_tokens) - done) > 0:
                misses.append(Miss(index, cause, tokens, float(tokens * tokens_usd[index]), detail))
                done += tokens
    return misses
