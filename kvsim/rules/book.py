"""A named rule set, adjusted for each model and by the user's settings."""

from collections.abc import Callable
from typing import Any

from kvsim import presets
from kvsim.rules.base import Parameters, Rules
from kvsim.rules.breakpoints import BlockRules, EntryRules
from kvsim.rules.longest_prefix import LongestPrefixRules

MECHANISMS: dict[str, Callable[[Parameters], Rules]] = {
    "prefix": LongestPrefixRules,
    "blocks": BlockRules,
    "entries": EntryRules,
}


class RuleBook(dict[str | None, Rules]):
    """`book[model]` gives that model's rules, and `book[None]` those of a request without one."""

    def __init__(
        self,
        name: str,
        page_tokens: int,
        model: str | None = None,
        platform: str = "auto",
        **overrides: Any,
    ) -> None:
        self.name = name
        self.unknown_models: list[str] = []
        self._default_model = model
        self._values = {"step": page_tokens, **presets.table("rules")[name]}
        self._models = self._values.pop("models", {})
        self._overrides = self._values.pop("platforms", {}).get(platform, {}) | overrides
        self.matches_inside_blocks = self._values["mechanism"] == "prefix"

    def __missing__(self, model: str | None) -> Rules:
        values = self._values | self._profile(model or self._default_model) | self._overrides
        parameters = Parameters(**values)
        rules = MECHANISMS[parameters.mechanism](parameters)
        self[model] = rules
        return rules

    def _profile(self, model: str | None) -> dict[str, Any]:
        if model and self._models:
            for pattern, values in self._models.items():
                if presets.model_matches(pattern, model):
                    return dict(values)
            self.unknown_models.append(model)
        return {}
