"""Which provider's rules a logged request is under, and how long that provider keeps a prefix."""

from functools import cache
from math import inf
from typing import Any

from kvsim import presets
from kvsim.request import SHORT_TTL_S
from kvsim.rules.base import Rules
from kvsim.rules.book import RuleBook

# Assumed: OpenAI's classic cache lasts 5 to 10 idle minutes, and typically 30 with 24h retention.
IN_MEMORY_TTL_S, RETAINED_S = 600.0, 1800.0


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
        overrides: dict[str, Any] = {} if counted else {"position_tokens": 10**9}
        if provider == "openai" and not implicit:
            overrides["lookback"] = 1  # explicit mode looks only at the markers themselves
        platform = presets.platform_of(name, self._platform)
        if (key := (provider, platform, *overrides)) not in self.books:
            overrides |= self._overrides
            self.books[key] = RuleBook(provider, 1, self._model, platform, **overrides)
        return self.books[key][model]

    def usual_ttl_s(self, rules: Rules, model: str | None, asked: str | None = None) -> float:
        """For a breakpoint that names none. `asked` is the retention that the request set."""
        if rules.parameters.breakpoint_ttl != inf:
            return rules.parameters.breakpoint_ttl
        if rules.parameters.mechanism != "prefix":
            return SHORT_TTL_S
        usual = "24h" if self.may_retain(model) and self._platform != "azure" else "in_memory"
        always = presets.model_is("always_retains", model or self._model)
        return RETAINED_S if always or (asked or usual) == "24h" else IN_MEMORY_TTL_S

    def may_retain(self, model: str | None) -> bool:
        return presets.model_is("may_retain", model or self._model)
