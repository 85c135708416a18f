"""Searches for the best places for four breakpoints, among those that a client could set."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from kvsim.audits.from_prompts import reach_of_prompts
from kvsim.audits.reach import Reach
from kvsim.audits.replay import Replayer
from kvsim.pricing.bill import Bill
from kvsim.request import MAX_BREAKPOINTS, NO_TTL, REPLY_KINDS, Mark
from kvsim.rules.providers import Providers
from kvsim.traces.logs.blocks import Block
from kvsim.traces.logs.call import Call

LAST, PREVIOUS = "the last block", "the block that was last in the previous request"
_FORKS_TRIED = 5


def best_places(
    reaches: Sequence[Reach], providers: Providers, bill: Bill
) -> tuple[list[str], float]:
    """Add the place that saves most until none saves more. Returns them, and the input cost."""
    calls = [reach.call for reach in reaches]
    forks = _forks(calls)
    candidates = [*forks, LAST, PREVIOUS]
    ends = {call: _ends(call, forks) for call in calls}
    # Each call keeps the TTL that its last breakpoint had.
    ttls_s = {reach.call: reach.marks[-1][2] if reach.marks else NO_TTL for reach in reaches}

    def marks(places: Sequence[str], call: Call) -> list[Mark]:
        return [
            (end, ttls_s[call]) for end in sorted({ends[call].get(p, 0) for p in places}) if end
        ]

    def cost_usd(places: Sequence[str]) -> float:
        placed = reach_of_prompts(calls, providers, partial(marks, places))
        return bill.input_cost(Replayer(placed).run().usage)

    chosen: list[str] = []
    least_usd = cost_usd(chosen)
    while len(chosen) < MAX_BREAKPOINTS:
        # A breakpoint on the previous end is of use only with one that wrote there.
        trials = [
            [*dict.fromkeys([*chosen, *[LAST] * (p == PREVIOUS), p])]
            for p in candidates
            if p not in chosen
        ]
        costs = [(cost_usd(trial), trial) for trial in trials if len(trial) <= MAX_BREAKPOINTS]
        usd, trial = min(costs, key=lambda pair: pair[0], default=(least_usd, chosen))
        if usd >= least_usd * 0.9999:
            break
        least_usd, chosen = usd, trial
    return chosen, least_usd


def _forks(calls: Sequence[Call]) -> list[str]:
    """The blocks after which most tokens' worth of prompts part ways."""
    seen: set[Block] = set()
    continued: set[Block] = set()
    worth = Counter[str]()
    for call in calls:
        assert call.prompt
        block: Block | None = call.prompt.last
        branched = False
        while block and block not in seen:
            seen.add(block)
            block = block.parent
            if block:
                branched = block in continued
                continued.add(block)
        while block and not block.size:
            block = block.parent
        if block and branched:
            worth[block.label] += block.end
    return [label for label, _ in worth.most_common(_FORKS_TRIED)]


def _ends(call: Call, labels: Sequence[str]) -> dict[str, int]:
    assert call.prompt
    blocks = call.prompt.last.lineage()
    ends = {block.label: block.end for block in blocks if block.label in labels}
    ends[LAST] = blocks[-1].end
    replies = [
        i
        for i in range(1, len(blocks))
        if blocks[i].kind in REPLY_KINDS and blocks[i - 1].kind not in REPLY_KINDS
    ]
    if replies:
        ends[PREVIOUS] = blocks[replies[-1] - 1].end
    return ends
