"""Keep-alive pings."""

from math import inf

import numpy as np

from kvsim.audits.replay import Policy, Replayer
from kvsim.pricing.bill import Bill

PING_EVERY_S = 270.0
ALL_5M = (("main", 300.0, 300.0), ("subagent", 300.0, 300.0))
_MOST_PINGS = 24


def best_pings(replayer: Replayer, bill: Bill) -> tuple[int, float]:
    """After how many pings to stop, and the input cost then. Writes are for 5 minutes.

    A client cannot know that a conversation is over, so it also pings after the last request.
    Subagents are not kept alive.
    """
    reaches = replayer.reaches
    gaps, ends = [inf] * len(reaches), [0] * len(reaches)
    idle: dict[int, tuple[int, float]] = {}  # by entry: the call that last ended on it, and when
    for index, reach in enumerate(reaches):
        now_s, marks = reach.call.start_s, reach.marks
        if reach.hits and (earlier := idle.pop(reach.hits[0][0], None)):
            gaps[earlier[0]] = now_s - earlier[1]
        if marks and reach.kind == "main":
            idle[marks[-1][0]], ends[index] = (index, now_s), marks[-1][1]
    gaps_s, tokens, rates = np.array(gaps), np.array(ends), bill.rates
    wanted, needed = gaps_s < inf, np.floor(gaps_s / PING_EVERY_S)

    def pings_usd(most: int) -> float:
        return float((np.minimum(needed, most) * tokens * rates.read).sum() / 1e6)

    def rewrites_usd(most: int) -> float:
        late = wanted * (gaps_s > 300 + most * PING_EVERY_S)
        return float((late * tokens * (rates.written - rates.read)).sum() / 1e6)

    most = min(range(1, _MOST_PINGS + 1), key=lambda n: pings_usd(n) + rewrites_usd(n))
    policy = Policy(ALL_5M, pinged_s=most * PING_EVERY_S)
    return most, bill.input_cost(replayer.run(policy).usage) + pings_usd(most)
