"""Replays calls on their own timestamps against a provider's cache, under a choice of TTLs."""

from collections.abc import Sequence
from math import inf

import numpy as np
from msgspec import Struct, structs

from kvsim.audits.reach import Reach
from kvsim.pricing.rates import Usage
from kvsim.traces.logs.call import ANSWER_DELAY_S

# Assumed: a TTL is a minimum, and entries are deleted within about a minute after it.
_GRACE_S = 30.0
EXPIRED, IN_FLIGHT = 1, 2


class Policy(Struct, frozen=True):
    # For each kind of call that changes: the TTL of its earlier marks, and that of its last.
    ttls_s: tuple[tuple[str, float, float], ...] = ()
    pinged_s: float = 0.0  # how long pings keep a main conversation's last mark alive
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


class Replayer:
    def __init__(self, reaches: Sequence[Reach]) -> None:
        self.reaches = reaches
        self._rows = [
            (r.call.start_s, r.call.answer_s, r.hits, r.marks, r.kind, r.warm_tokens)
            for r in reaches
        ]
        self._prompts = np.array([reach.call.prompt_tokens for reach in reaches])
        self._outputs = np.array([reach.call.output_tokens for reach in reaches])
        self._entries = 1 + max([reach.last_entry for reach in reaches])
        self._ttls_s = {(reach.kind, mark[2]) for reach in reaches for mark in reach.marks}
        self._done: dict[Policy, Replayed] = {}

    def run(self, policy: Policy = Policy()) -> Replayed:  # noqa: B008
        """Policies that differ only in what changes no call are replayed once."""
        changes = tuple(
            (kind, early_s, last_s)
            for kind, early_s, last_s in policy.ttls_s
            if any(k == kind and not early_s == last_s == ttl_s for k, ttl_s in self._ttls_s)
        )
        policy = structs.replace(policy, ttls_s=changes)
        if policy not in self._done:
            self._done[policy] = self._replay(policy)
        return self._done[policy]

    def _replay(self, policy: Policy) -> Replayed:
        size, entries = len(self._rows), self._entries
        reads, ends_1h, ends, hit_entries = [0] * size, [0] * size, [0] * size, [-1] * size
        used_s, visible_s, lives_s = [-inf] * entries, [inf] * entries, [0.0] * entries
        obstacles: dict[int, tuple[int, float]] = {}
        early: dict[int, int] = {}
        ttls_s = {kind: pair for kind, *pair in policy.ttls_s}
        grace_s, warmed, delay_s, pinged_s = (
            policy.grace_s,
            policy.warmed,
            policy.delay_s,
            policy.pinged_s,
        )
        for index, (now_s, answer_s, hits, marks, kind, warm) in enumerate(self._rows):
            read = warm
            for entry, tokens in hits:
                if now_s - used_s[entry] >= lives_s[entry]:
                    obstacles.setdefault(index, (EXPIRED, used_s[entry]))
                elif now_s < visible_s[entry] and not warmed:
                    obstacles.setdefault(index, (IN_FLIGHT, used_s[entry]))
                else:
                    if now_s < visible_s[entry]:
                        early[index], visible_s[entry] = tokens, now_s
                    hit_entries[index], used_s[entry] = entry, now_s
                    if tokens > warm:
                        read = tokens
                    break
            reads[index] = read
            automatic = kind == "automatic"
            for mark in marks:
                entry, end, ttl_s = mark
                if now_s - used_s[entry] < lives_s[entry]:
                    used_s[entry] = now_s
                    if end <= read:
                        continue
                elif end > read or automatic or end <= warm:
                    used_s[entry] = now_s
                    # What it read was visible already, and stays so under its own entry.
                    visible = read and (automatic or end <= read)
                    waited_s = answer_s if answer_s > now_s + delay_s else now_s + delay_s
                    visible_s[entry] = now_s if visible else waited_s
                else:
                    continue
                if kind in ttls_s:
                    ttl_s = ttls_s[kind][mark is marks[-1]]
                lives_s[entry] = ttl_s + grace_s
                if pinged_s and kind == "main" and mark is marks[-1]:
                    lives_s[entry] += pinged_s
                if not automatic:
                    ends[index] = end
                    if ttl_s == 3600:
                        ends_1h[index] = end
        return Replayed(self._usage(reads, ends_1h, ends), hit_entries, obstacles, early)

    def _usage(self, *ends: list[int]) -> Usage:
        """From where reads, 1-hour writes and all writes end. An estimate can pass the total."""
        read, for_1h, stored = (np.minimum(np.fromiter(e, np.int64), self._prompts) for e in ends)
        for_1h = np.maximum(for_1h, read)
        stored = np.maximum(stored, for_1h)
        return columns(self._prompts - stored, stored - for_1h, for_1h - read, read, self._outputs)


def columns(*arrays: object) -> Usage:
    return Usage(*arrays)  # type: ignore[arg-type]
