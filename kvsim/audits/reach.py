"""Which cache entries each call could hit and which it marks, whatever their TTLs.

A provider's cache has no capacity that a user can see, so this is worked out once, and each
what-if is then only a question of time.
"""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from kvsim.rules.base import Rules
from kvsim.traces.logs.call import Call

type Span = tuple[int, str, str]
"""(end, cause, detail) for tokens that no TTL would have let a call read."""

type Kind = Literal["main", "subagent", "fixed", "automatic"]
"""Anthropic's calls choose their TTLs. OpenAI's have one, or store every prefix free of charge."""


class Reach(Struct, gc=False):
    call: Call
    hits: Sequence[tuple[int, int]]  # (entry, tokens), longest first
    marks: Sequence[tuple[int, int, float]]  # (entry, end, TTL), shortest first
    spans: Sequence[Span]
    kind: Kind
    last_entry: int  # no entry that it names has a higher number
    warm_tokens: int = 0  # what requests that are not in the log keep cached for it


def kind_of(call: Call, rules: Rules) -> Kind:
    if rules.parameters.mechanism == "prefix":
        return "automatic"
    return "fixed" if rules.parameters.automatic else "subagent" if call.subagent else "main"
