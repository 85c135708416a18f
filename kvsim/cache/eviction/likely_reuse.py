"""Evicts first what is least likely to be continued."""

from collections import Counter
from collections.abc import Sequence
from math import log

from kvsim.cache.eviction import Policy
from kvsim.prefix.open_prompts import OpenPrompts
from kvsim.request import Request

type _Kind = tuple[int, int, int]


class LikelyReuse(Policy):
    """LRU, with a head start for kinds of request that have more often been continued.

    If the wait for a next turn is exponential, a prompt's worth falls by e in each mean wait, so
    ranking by time + mean wait * log(chance) evicts the least worth first. Both are learnt as it
    goes, for kinds made of the turn's number and the sizes of its new input and its output.
    The output's size is known by the time that the request's blocks can be evicted.
    """

    _HEAD_START = 2.0  # real waits are seldom very short, which favours a longer one

    def __init__(self) -> None:
        self._sent, self._continued = Counter[_Kind](), Counter[_Kind]()
        self._tips = OpenPrompts[
            tuple[float, int, _Kind]
        ]()  # the time, the next turn's number, the kind
        self._waits_s, self._waits = 0.0, 0

    def forget(self, strands: Sequence[int]) -> None:
        self._tips.forget(strands)

    def rank(self, request: Request, now_s: float) -> float:
        whole, turn, known = request.whole_tokens, 0, 0
        for tip in self._tips.take(request.path, whole):
            known, (then_s, turn, kind) = tip
            self._continued[kind] += 1
            self._waits_s += now_s - then_s
            self._waits += 1
        kind = (
            min(turn, 3),
            (whole - known).bit_length() // 2,
            request.output_tokens.bit_length() // 3,
        )
        self._sent[kind] += 1
        self._tips.add(request.path, whole, (now_s, turn + 1, kind))
        chance = (self._continued[kind] + 1) / (self._sent[kind] + 3)
        return now_s + self._HEAD_START * self._waits_s / (self._waits or 1) * log(chance)
