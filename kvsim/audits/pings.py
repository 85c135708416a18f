"""Keep-alive pings, and the least that perfect foresight could have paid."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from math import ceil, inf

import numpy as np

from kvsim.audits.bill import Bill
from kvsim.audits.reach import Reach
from kvsim.audits.replay import ENDLESS, Policy, replay

PING_EVERY_S = 270.0
_MOST_PINGS = 24


def best_pings(reaches: Sequence[Reach], bill: Bill) -> tuple[int, float]:
    """After how many pings to stop, and the input cost then. Writes are for 5 minutes.

    A client cannot know that a conversation is over, so it also pings after the last request.
    Subagents are not kept alive.
    """
    gaps_s, tokens, wanted = (
        np.full(len(reaches), inf),
        np.zeros(len(reaches)),
        np.zeros(len(reaches)),
    )
    idle: dict[int, int] = {}  # by entry: the call that last marked it as its end
    for index, reach in enumerate(reaches):
        for use in (*reach.hits[:1], *reach.marks):
            if (earlier := idle.pop(int(use[0]), None)) is not None:
                gaps_s[earlier] = reach.call.start_s - reaches[earlier].call.start_s
                wanted[earlier] = True
        if reach.marks and not reach.automatic and not reach.call.subagent:
            idle[reach.marks[-1][0]], tokens[index] = index, reach.marks[-1][1]
    rates, needed = bill.rates, np.floor(gaps_s / PING_EVERY_S)

    def pings_usd(most: int) -> float:
        return float((np.minimum(needed, most) * tokens * rates.read).sum() / 1e6)

    def rewrites_usd(most: int) -> float:
        late = wanted * (gaps_s > 300 + most * PING_EVERY_S)
        return float((late * tokens * (rates.written - rates.read)).sum() / 1e6)

    most = min(range(1, _MOST_PINGS + 1), key=lambda n: pings_usd(n) + rewrites_usd(n))
    policy = Policy(lambda *_: 300.0, lambda reach: most * PING_EVERY_S * (not reach.call.subagent))
    return most, bill.input_cost(replay(reaches, policy).usage) + pings_usd(most)


def hindsight_usd(reaches: Sequence[Reach], bill: Bill) -> float:
    """Write only what will be read, for the better TTL, and bridge each gap the cheapest way."""
    ideal = replay(reaches, ENDLESS)
    uses_s: dict[int, list[float]] = defaultdict(list)
    for reach, entry in zip(reaches, ideal.hit_entries, strict=True):
        uses_s[entry].append(reach.call.start_s)
    rates, total = bill.rates, bill.input_cost(ideal.usage.uncached())
    total -= float((ideal.usage.read * (rates.input - rates.read)).sum() / 1e6)
    prices = (
        rates.input,
        rates.written,
        rates.written_1h,
        rates.read,
        np.asarray(ideal.usage.read),
    )
    for reach, plain, for_5m, for_1h, read, start in zip(
        reaches, *(p.tolist() for p in prices), strict=True
    ):
        for entry, end, _ in reach.marks:
            if end > start and not reach.automatic and (later_s := uses_s.pop(entry, None)):
                gaps_s = [
                    b - a for a, b in pairwise([reach.call.start_s, *later_s]) if b - a >= 300
                ]
                costs = [
                    (price - plain) * (end - start)
                    + end
                    * sum(min((ceil(gap_s / ttl_s) - 1) * read, plain - read) for gap_s in gaps_s)
                    for price, ttl_s in ((for_5m, 300), (for_1h, 3600))
                ]
                total, start = total + min(costs) / 1e6, end
    return total
