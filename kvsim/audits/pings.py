"""Keep-alive pings, and the least that perfect foresight could have paid."""

from collections import defaultdict
from math import ceil, inf

import numpy as np

from kvsim.audits.bill import Bill
from kvsim.audits.replay import ENDLESS, Policy, Replayer, columns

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


def hindsight_usd(replayer: Replayer, bill: Bill) -> float:
    """Write only what will be read, for the better TTL, and bridge each gap the cheapest way."""
    ideal, reaches, rates = replayer.run(ENDLESS), replayer.reaches, bill.rates
    reads = np.asarray(ideal.usage.read)
    writes: dict[int, tuple[int, int]] = {}  # by entry: the call that wrote it, and its end
    last_s: dict[int, float] = {}
    gaps_s: dict[int, list[float]] = defaultdict(list)
    for index, (reach, entry) in enumerate(zip(reaches, ideal.hit_entries, strict=True)):
        now_s = reach.call.start_s
        if entry in last_s:
            if now_s - last_s[entry] >= 300:
                gaps_s[entry].append(now_s - last_s[entry])
            last_s[entry] = now_s
        for entry, end, _ in reach.marks if reach.kind != "automatic" else ():
            if entry not in writes:
                writes[entry], last_s[entry] = (index, end), now_s
    stored, extra_usd = reads.tolist(), 0.0
    for entry in sorted(set(ideal.hit_entries) & writes.keys(), key=writes.__getitem__):
        index, end = writes[entry]
        if (tokens := end - stored[index]) > 0 and (gaps := gaps_s.get(entry)):
            plain, read = rates.input[index], rates.read[index]
            bridges = (
                end * sum(min((ceil(gap_s / ttl_s) - 1) * read, plain - read) for gap_s in gaps)
                for ttl_s in (300, 3600)
            )
            premium = tokens * (rates.written_1h[index] - rates.written[index])
            extra_usd += min(next(bridges), next(bridges) + premium) / 1e6
        if tokens > 0:
            stored[index] = end
    written = np.minimum(stored, ideal.usage.prompt) - reads
    return bill.input_cost(
        columns(ideal.usage.prompt - reads - written, written, 0, reads)
    ) + float(extra_usd)
