"""The least that perfect foresight could have paid."""

from collections import defaultdict
from math import ceil

import numpy as np

from kvsim.audits.replay import ENDLESS, Replayer, columns
from kvsim.pricing.bill import Bill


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
