"""What the same requests would have cost, had their client cached differently."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import ceil, inf

import numpy as np
from msgspec import Struct

from kvsim.audits.misses import Miss
from kvsim.audits.placement import best_places
from kvsim.audits.replay import ENDLESS, IN_FLIGHT, Policy, Replayer, columns
from kvsim.pricing.bill import Bill
from kvsim.rules.providers import RETAINED_S, Providers
from kvsim.traces.logs.call import Log
from kvsim.units import format_seconds

_EXPLICIT = 'Set prompt_cache_options: {"mode": "explicit"}'
# How each is set. A client that is not listed sends requests of the user's own making.
_THROUGH_THE_API = {
    "all 5m": 'Use cache_control: {"type": "ephemeral"} on every breakpoint.',
    "all 1h": 'Use cache_control: {"type": "ephemeral", "ttl": "1h"} on every breakpoint.',
    "mixed": 'Use "ttl": "1h" on every breakpoint but the last, and 5m on the last.',
    "warm before a fan-out": "Send one request first, and the rest once its reply has begun.",
    "24h retention": 'Set prompt_cache_retention: "24h".',
}
_CLIENTS = {
    "Claude Code": {
        "no caching": "Set DISABLE_PROMPT_CACHING=1 in Claude Code's environment.",
        "all 5m": "Set FORCE_PROMPT_CACHING_5M=1 in Claude Code's environment.",
        "all 1h": "Set ENABLE_PROMPT_CACHING_1H=1 in Claude Code's environment.",
        "mixed": "Set CLAUDE_CODE_PROMPT_CACHE_TTL=1h and "
        "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL=5m in Claude Code's environment.",
    },
    "Codex": {},
}


class WhatIf(Struct):
    name: str
    saving_usd: float  # against the replay of what was really done
    setting: str | None  # None if this client's user cannot do it


def what_ifs(
    log: Log, replayer: Replayer, misses: Sequence[Miss], providers: Providers, bill: Bill
) -> list[WhatIf]:
    settings = _CLIENTS.get(log.name, _THROUGH_THE_API)
    now_usd, found = bill.input_cost(replayer.run().usage), []
    for name, usd, how in _costs(log, replayer, providers, bill):
        setting = settings.get(name) or (how if log.name not in _CLIENTS else None)
        found.append(WhatIf(name, now_usd - usd, setting))
    if log.shows == "bodies":
        found += _steady_prefix(misses)
    best_usd = max(
        now_usd - hindsight_usd(replayer, bill), *(option.saving_usd for option in found)
    )
    return [*found, WhatIf("best with hindsight", max(best_usd, 0.0), None)]


def _costs(
    log: Log, replayer: Replayer, providers: Providers, bill: Bill
) -> Iterator[tuple[str, float, str | None]]:
    """(name, input cost, how to set it if that depends on the log)."""
    reaches, now = replayer.reaches, replayer.run()
    kinds = {reach.kind for reach in reaches}
    choosing = kinds & {"main", "subagent"}

    def with_ttls(*ttls_s: tuple[str, float, float]) -> float:
        return bill.input_cost(replayer.run(Policy(ttls_s)).usage)

    unmark = f"{_EXPLICIT}, and mark no block." if "fixed" in kinds else None
    unmark = "Remove every cache_control marker." if choosing else unmark
    yield "no caching", bill.input_cost(now.usage.uncached()), unmark
    if choosing:
        yield "all 5m", with_ttls(*ALL_5M), None
        yield "all 1h", with_ttls(("main", 3600, 3600), ("subagent", 3600, 3600)), None
        if log.name == "Claude Code":
            yield "mixed", with_ttls(("main", 3600, 3600), ("subagent", 300, 300)), None
        else:
            yield "mixed", with_ttls(("main", 3600, 300), ("subagent", 3600, 300)), None
        pings, usd = best_pings(replayer, bill)
        yield (
            f"5m with pings, for up to {format_seconds(pings * PING_EVERY_S)}",
            usd,
            f"Use 5m breakpoints. While idle, send the last request again with max_tokens: 0 every "
            f"{format_seconds(PING_EVERY_S)}, and stop after {pings}.",
        )
    if any(obstacle == IN_FLIGHT for obstacle, _ in now.obstacles.values()):
        warmed = replayer.run(Policy(warmed=True))
        extra_usd = sum(n * bill.rates.read[i] for i, n in warmed.early_tokens.items()) / 1e6
        yield "warm before a fan-out", bill.input_cost(warmed.usage) + float(extra_usd), None
    short = [
        r.kind == "automatic"
        and providers.may_retain(r.call.model)
        and any(ttl_s < RETAINED_S for _, _, ttl_s in r.marks)
        for r in reaches
    ]
    if any(short):
        retained = replayer.run(Policy((("automatic", RETAINED_S, RETAINED_S),))).usage
        costs_usd = np.where(short, *map(bill.rates.input_cost, (retained, now.usage)))
        yield "24h retention", float(costs_usd.sum()), None
    if log.shows == "bodies" and kinds != {"automatic"}:
        places, usd = best_places(reaches, providers, bill)
        where = " and ".join(places) or "no block"
        if choosing:
            yield "best breakpoints", usd, f"Put cache_control on {where}, and nowhere else."
        else:
            yield "explicit mode", usd, f"{_EXPLICIT}, and put prompt_cache_breakpoint on {where}."


def _steady_prefix(misses: Sequence[Miss]) -> Iterator[WhatIf]:
    """The costliest block that keeps changing. One change is a deploy, and no habit to cure."""
    costs_usd, counts, details = Counter[str](), Counter[str](), {}
    for miss in misses:
        if miss.cause == "prefix_changed":
            label, _, details[label] = miss.detail.partition(": ")
            costs_usd[label] += miss.cost_usd  # type: ignore[assignment]
            counts[label] += 1
    for label, usd in costs_usd.most_common(1):
        if counts[label] > 1:
            how = f"Keep {label} the same in every request, or move what changes after the last "
            yield WhatIf(f"steady {label}", usd, f"{how}breakpoint ({details[label]}).")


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
