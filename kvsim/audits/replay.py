"""Replays calls on their own timestamps against a provider's cache, under a choice of TTLs."""

from collections.abc import Callable, Sequence
from math import inf

import numpy as np
from msgspec import Struct

from kvsim.audits.reach import Reach
from kvsim.logs.call import ANSWER_DELAY_S
from kvsim.pricing.rates import Usage

# Assumed: a TTL is a minimum, and entries are deleted within about a minute after it.
_GRACE_S = 30.0
EXPIRED, IN_FLIGHT = 1, 2


class Policy(Struct, frozen=True):
    ttl_s: Callable[[Reach, int], float] | None = None  # of a call's nth mark, if not its own
    kept_alive_s: Callable[[Reach], float] | None = None  # by pings after a call
    grace_s: float = _GRACE_S
    delay_s: float = 0.0  # the least time until a write can be read
    warmed: bool = False  # whether every write can be read at once


STRICT = Policy(grace_s=0.0, delay_s=ANSWER_DELAY_S)
ENDLESS = Policy(grace_s=inf, warmed=True)


class Replayed(Struct, frozen=True):
    usage: Usage  # of arrays, with a value for each call
    hit_entries: list[int]  # -1 for none
    obstacles: dict[
        int, tuple[int, float]
    ]  # by call: what kept it from its best hit, and since when
    early_tokens: dict[int, int]  # by call: its hit, if it was the first to need a warmed entry


def replay(reaches: Sequence[Reach], policy: Policy) -> Replayed:
    size = len(reaches)
    reads, writes, writes_1h, hit_entries = [0] * size, [0] * size, [0] * size, [-1] * size
    entries = 1 + max((mark[0] for reach in reaches for mark in reach.marks), default=0)
    entries = max(entries, 1 + max((hit[0] for reach in reaches for hit in reach.hits), default=0))
    used_s, visible_s, lives_s, pinged_s = (
        [-inf] * entries,
        [inf] * entries,
        [0.0] * entries,
        [0.0] * entries,
    )
    obstacles: dict[int, tuple[int, float]] = {}
    early: dict[int, int] = {}
    ttl_of, pinged, grace_s, warmed = (
        policy.ttl_s,
        policy.kept_alive_s,
        policy.grace_s,
        policy.warmed,
    )
    for index, reach in enumerate(reaches):
        now_s, read, readable_s = reach.call.start_s, 0, inf
        for entry, tokens in reach.hits:
            if visible_s[entry] == inf or now_s - used_s[entry] >= lives_s[entry] + pinged_s[entry]:
                obstacles.setdefault(index, (EXPIRED, used_s[entry]))
            elif now_s < visible_s[entry] and not warmed:
                obstacles.setdefault(index, (IN_FLIGHT, used_s[entry]))
            else:
                if now_s < visible_s[entry]:
                    early[index], visible_s[entry] = tokens, now_s
                read, hit_entries[index], used_s[entry] = tokens, entry, now_s
                break
        if read < reach.warm_tokens:
            read = reach.warm_tokens
        reads[index] = end_1h = stored = read
        for number, (entry, end, ttl_s) in enumerate(reach.marks):
            alive = now_s - used_s[entry] < lives_s[entry] + pinged_s[entry]
            if end > read or reach.automatic or (not alive and end <= reach.warm_tokens):
                if ttl_of:
                    ttl_s = ttl_of(reach, number)
                if end > read:
                    stored, end_1h = end, end if ttl_s == 3600 else end_1h
                if not alive:
                    readable_s = max(reach.call.answer_s, now_s + policy.delay_s)
                    # What it read was visible already, and stays so under its own entry.
                    visible_s[entry] = (
                        now_s if read and (reach.automatic or end <= read) else readable_s
                    )
                lives_s[entry] = ttl_s + grace_s
            elif not alive:
                continue
            used_s[entry] = now_s
            if pinged and number == len(reach.marks) - 1:
                pinged_s[entry] = pinged(reach)
        if not reach.automatic:
            writes[index], writes_1h[index] = stored - end_1h, end_1h - read
    prompts = np.array([reach.call.prompt_tokens for reach in reaches])
    # Estimated block sizes can pass a prompt's known total by a few tokens.
    read_tokens = np.minimum(reads, prompts)
    for_1h = np.minimum(writes_1h, prompts - read_tokens)
    for_5m = np.minimum(writes, prompts - read_tokens - for_1h)
    outputs = np.array([reach.call.output_tokens for reach in reaches])
    usage = columns(prompts - read_tokens - for_5m - for_1h, for_5m, for_1h, read_tokens, outputs)
    return Replayed(usage, hit_entries, obstacles, early)


def columns(*arrays: object) -> Usage:
    return Usage(*arrays)  # type: ignore[arg-type]
