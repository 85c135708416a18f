"""A model's rates on a date: the user's own, or else those of the genai-prices package."""

from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

from msgspec import Struct
lazy from genai_prices.data_snapshot import get_snapshot

from kvsim import presets
from kvsim.pricing.rates import Rates

_PROVIDERS = {"bedrock": "aws", "vertex": "google", "azure": "azure"}
_KEYS = ("input", "cache_write", "cache_write_1h", "cache_read", "output")


class Tariff(Struct, frozen=True):
    """`rates[i]` prices every token of a request whose prompt is over `starts[i - 1]` tokens."""

    rates: tuple[Rates, ...]
    starts: tuple[int, ...] = ()


class PriceList:
    """`own` has rates by model, and under None for every other model."""

    def __init__(
        self, own: Mapping[str | None, Rates], discount: float, platform: str, model: str | None
    ) -> None:
        self.default_model = model
        self.discount = discount
        self._own = own
        self._platform = platform
        self.tariff = cache(self._find)

    @property
    def basis(self) -> str:
        source = "your prices" if None in self._own else "list prices"
        source = "list prices and your own" if self._own and None not in self._own else source
        return source + f", less {self.discount:.0%}" * bool(self.discount)

    def _find(
        self, model: str | None, day: int | None, service: str | None = None
    ) -> Tariff | None:
        """`day` counts from 1970, and None is today. An unknown model has no tariff.

        `service` is a tier with list prices of its own, such as "batch", "flex" or "fast".
        """
        model = model or self.default_model
        own = self._own.get(model) or self._own.get(None)
        found = (
            Tariff((own,))
            if own
            else _listed(model, day, service, self._platform)
            if model
            else None
        )
        return found and Tariff(
            tuple(r.scaled(1 - self.discount) for r in found.rates), found.starts
        )


def _listed(model: str, day: int | None, service: str | None, platform: str) -> Tariff | None:
    info = _look_up(model, presets.platform_of(model, platform))
    if info is None:
        return None
    moment = datetime.fromtimestamp(day * 86400, UTC) if day else datetime.now(UTC)
    context = dict.fromkeys(["processing", "service_tier", "speed"], service) if service else None
    prices = info.get_prices(moment, context)
    values = [getattr(prices, f"{key}_mtok", None) for key in _KEYS]
    if values[0] is None:
        return None
    starts = sorted({tier.start for value in values for tier in getattr(value, "tiers", ())})
    tiers = []
    for start in (0, *starts):
        plain, written, written_1h, read, output = (_at(value, start) for value in values)
        assert plain is not None
        # Without a price of its own, a write or a read is plain input.
        written = plain if written is None else written
        written_1h = written_1h or (2 * plain if "claude" in model else written)
        tiers.append(
            Rates(plain, written, written_1h, plain if read is None else read, output or 0)
        )
    return Tariff(tuple(tiers), tuple(starts))


@cache
def _look_up(model: str, platform: str) -> Any:
    # Gateways put the provider first, and Vertex puts @ before the date.
    bare = model.rpartition("/")[2].replace("@", "-")
    for provider in dict.fromkeys([_PROVIDERS.get(platform), None]):
        for name in dict.fromkeys([model, bare, bare.replace(".", "-")]):
            try:
                return get_snapshot().find_provider_model(name, None, provider, None)[1]
            except LookupError:
                continue
    return None


def _at(price: Any, start: int) -> float | None:
    """A price, or its tier for prompts just over `start` tokens."""
    if not hasattr(price, "tiers"):
        return None if price is None else float(price)
    return float([price.base, *(tier.price for tier in price.tiers if tier.start <= start)][-1])
