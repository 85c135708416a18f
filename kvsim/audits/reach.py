"""Which cache entries each call could hit and which it marks, whatever their TTLs.

A provider's cache has no capacity that a user can see, so this is worked out once, and each
what-if is then only a question of time.
"""

from collections.abc import Sequence
from functools import cache
from math import inf
from typing import Literal

from msgspec import Struct

from kvsim import presets
from kvsim.request import SHORT_TTL_S
from kvsim.rules.base import Rules
from kvsim.rules.book import RuleBook
from kvsim.traces.logs.call import Call

type Span = tuple[int, str, str]
"""(end, cause, detail) for tokens that no TTL would have let a call read."""

type Kind = Literal["main", "subagent", "fixed", "automatic"]
"""Anthropic's calls choose their TTLs. OpenAI's have one, or store every prefix free of charge."""

# Assumed: OpenAI's classic cache lasts 5 to 10 idle minutes, and typically 30 with 24h retention.
IN_MEMORY_TTL_S, RETAINED_S = 600.0, 1800.0


class Reach(Struct, gc=False):
    call: Call
    hits: Sequence[tuple[int, int]]  # (entry, tokens), longest first
    marks: Sequence[tuple[int, int, float]]  # (entry, end, TTL), shortest first
    spans: Sequence[Span]
    kind: Kind
    last_entry: int  # no entry that it names has a higher number
    warm_tokens: int = 0  # what requests that are not in the log keep cached for it


class Providers:
    """The rules for each model, by its name."""

    def __init__(self, platform: str, model: str | None, overrides: dict[str, object]) -> None:
        self._platform = platform
        self._model = model
        self._overrides = overrides
        self.books: dict[tuple[object, ...], RuleBook] = {}
        self.rules = cache(self._find)

    def _find(
        self,
        model: str | None,
        provider: str | None = None,
        counted: bool = True,
        implicit: bool = True,
    ) -> Rules:
        name = (model or self._model or "claude").lower()
        provider = provider or ("anthropic" if "claude" in name else "openai")
        overrides: dict[str, object] = {} if counted else {"position_tokens": 10**9}
        if provider == "anthropic" and presets.platform_of(name, self._platform) == "bedrock":
            overrides["positions"] = "blocks"
        elif provider == "openai" and not implicit:
            overrides["lookback"] = 1  # explicit mode looks only at the markers themselves
        if (key := (provider, *overrides)) not in self.books:
            self.books[key] = RuleBook(provider, 1, self._model, **overrides | self._overrides)
        return self.books[key][model]

    def usual_ttl_s(self, call: Call, rules: Rules) -> float:
        """For a breakpoint that names none."""
        if rules.parameters.breakpoint_ttl != inf:
            return rules.parameters.breakpoint_ttl
        if rules.parameters.mechanism != "prefix":
            return SHORT_TTL_S
        usual = "24h" if self.may_retain(call) and self._platform != "azure" else "in_memory"
        asked = call.prompt and call.prompt.retention
        always = presets.model_is("always_retains", call.model or self._model)
        return RETAINED_S if always or (asked or usual) == "24h" else IN_MEMORY_TTL_S

    def may_retain(self, call: Call) -> bool:
        return presets.model_is("may_retain", call.model or self._model)


def kind_of(call: Call, rules: Rules) -> Kind:
    if rules.parameters.mechanism == "prefix":
        return "automatic"
    return "fixed" if rules.parameters.automatic else "subagent" if call.subagent else "main"
