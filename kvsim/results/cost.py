"""What a replay's usage would cost at an API's prices."""

from collections import defaultdict
from typing import Any

from kvsim.pricing.price_list import PriceList, Tariff
from kvsim.pricing.rates import Rates, Usage
from kvsim.request import NO_TTL, SHORT_TTL_S
from kvsim.sim.records import Records
from kvsim.sim.setup import Setup

# For requests that name no model. These have long been Claude Sonnet's.
_ASSUMED = Rates.usual(3.0, 15.0)
_ASSUMED_BASIS = "an assumed $3 in, $3.75 or $6 to write for 5m or 1h, and $15 out per million"


def cost(
    records: Records, first: int, setup: Setup, prices: PriceList
) -> tuple[dict[str, Any], str]:
    """Dollars from row `first` on, and what they rest on."""
    requests = records.requests
    models = requests.values("model")
    tariffs = {model: prices.tariff(model, None) for model in models}
    assumed = None in models and not tariffs[None] and not prices.default_model
    if assumed:
        tariffs[None] = Tariff((_ASSUMED.scaled(1 - prices.discount),))
    rows: dict[Rates, list[int] | range] = defaultdict(list)
    if len(tariffs) == 1 and (only := next(iter(tariffs.values()))) and not only.starts:
        rows[only.rates[0]] = range(first, len(requests))
    else:
        for row, model in enumerate(requests.column("model")[first:], first):
            if tariff := tariffs[model]:
                rows[tariff.for_prompt(requests.prompt_tokens[row])].append(row)  # type: ignore[union-attr]
    usages = {rates: _usage(records, some, setup) for rates, some in rows.items()}
    unpriced = sorted(
        {m or prices.default_model or "" for m, tariff in tariffs.items() if not tariff}
    )
    return {
        "cost_usd": sum(rates.cost(usage) for rates, usage in usages.items()) if rows else None,
        "uncached_cost_usd": sum(r.cost(usage.uncached()) for r, usage in usages.items())
        if rows
        else None,
        "unpriced_models": unpriced,
    }, _ASSUMED_BASIS if assumed else prices.basis


def _usage(records: Records, rows: list[int] | range, setup: Setup) -> Usage:
    """A write without a TTL of its own is billed by how long its tiers keep it."""

    def total(column: Any) -> int:
        part = column[rows.start :] if isinstance(rows, range) else map(column.__getitem__, rows)
        return int(sum(part))

    longest_s = max(tier.ttl_s for tier in setup.tiers)
    for_5m = for_1h = 0
    # A self-hosted engine charges nothing for a write.
    for ttl_s, column in records.writes.items() if setup.book.name != "vllm" else ():
        if (longest_s if ttl_s == NO_TTL else ttl_s) > SHORT_TTL_S:
            for_1h += total(column)
        else:
            for_5m += total(column)
    read = sum(map(total, records.reads))
    plain = total(records.requests.prompt_tokens) - read - for_5m - for_1h
    return Usage(plain, for_5m, for_1h, read, total(records.requests.output_tokens))
