"""What a replay's usage would cost at an API's prices."""

from collections.abc import Mapping, Sequence
from itertools import product, repeat
from typing import Any

from kvsim.pricing.bill import Bill, Terms, rows_by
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
    terms = list(product(requests.values("model"), [None], requests.values("service")))
    rows: Mapping[Terms, Sequence[int]] = {terms[0]: range(first, len(requests))}
    if terms[1:]:
        models, services = (requests.column(name)[first:] for name in ("model", "service"))
        rows = rows_by(zip(models, repeat(None), services), first)
    assumed = None in requests.values("model") and not prices.default_model
    assumed = assumed and not prices.tariff(None, None)

    def tariff(model: str | None, day: int | None, service: str | None) -> Tariff | None:
        if assumed and model is None:
            return Tariff((_ASSUMED.scaled(1 - prices.discount),))
        return prices.tariff(model, day, service)

    bill = Bill(rows, requests.prompt_tokens, tariff)
    usages = [(rates, _usage(records, some, setup)) for rates, some in bill.groups]
    return {
        "cost_usd": sum(r.cost(usage) for r, usage in usages) if usages else None,
        "uncached_cost_usd": sum(r.cost(u.uncached()) for r, u in usages) if usages else None,
        "unpriced_models": sorted({m or prices.default_model or "" for m in bill.unpriced_models}),
    }, _ASSUMED_BASIS if assumed else prices.basis


def _usage(records: Records, rows: Sequence[int], setup: Setup) -> Usage:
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
