"""What a replay would cost: its usage at an API's prices, and its fleet in rent and wear."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product, repeat
from math import inf
from typing import Any

from kvsim.pricing.bill import Bill, Terms, rows_by
from kvsim.pricing.price_list import PriceList, Tariff
from kvsim.pricing.rates import Rates, Usage
from kvsim.request import NO_TTL, SHORT_TTL_S
from kvsim.sim.jobs import Records
from kvsim.sim.setup import Setup
from kvsim.units import format_bytes

# For requests that name no model. These have long been Claude Sonnet's.
_ASSUMED = Rates.usual(3.0, 15.0)
_ASSUMED_BASIS = "an assumed $3 in, $3.75 or $6 to write for 5m or 1h, and $15 out per million"


def cost(
    records: Records, first: int, setup: Setup, prices: PriceList
) -> tuple[dict[str, Any], str]:
    """Dollars from row `first` on, and what they rest on."""
    requests = records.requests
    named = requests.values("model")
    terms = list(product(named, [None], requests.values("service")))
    rows: Mapping[Terms, Sequence[int]] = {terms[0]: range(first, len(requests))}
    if terms[1:]:
        models, services = (requests.column(name)[first:] for name in ("model", "service"))
        rows = rows_by(zip(models, repeat(None), services), first)
    assumed = None in named and not prices.default_model and not prices.tariff(None, None)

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


_HOURS_A_MONTH = 730


def hourly_usd(setup: Setup) -> float | None:
    """None if a GPU has no price, or a tier no limit."""
    if setup.worker_hourly_usd is None:
        return None
    usd = setup.workers * setup.worker_hourly_usd
    for tier in setup.tiers[1:]:
        size_gb = tier.capacity_pages * setup.page_bytes * -(-setup.workers // tier.shared_by) / 1e9
        usd += size_gb * tier.usd_per_gb_month / _HOURS_A_MONTH if tier.usd_per_gb_month else 0
    return usd if usd < inf else None


def hardware(setup: Setup, tokens: int, duration_s: float) -> dict[str, float | None]:
    usd = hourly_usd(setup)
    each = usd * duration_s / 3600 / tokens * 1e6 if usd and tokens and duration_s else None
    return {"hardware_usd_per_hour": usd, "hardware_usd_per_million_tokens": each}


def add_wear(tiers: dict[str, Any], setup: Setup, duration_s: float) -> Iterator[str]:
    """Add each lower tier's writes a day, and yield a note for those past their endurance."""
    for spec in setup.tiers[1:]:
        tier = tiers[spec.name]
        daily = tier["spilled_bytes"] * 86400 / duration_s if duration_s else None
        fills = (
            daily / tier["capacity_bytes"] if daily is not None and tier["capacity_bytes"] else None
        )
        tier |= {"written_bytes_per_day": daily, "drive_writes_per_day": fills}
        if daily and fills and fills > spec.endurance:
            each = format_bytes(daily / tier["devices"])
            yield (
                f"At this rate each {spec.name} device is written {each} a day: {fills:,.1f} times "
                f"its capacity, against an endurance of {spec.endurance:g} times."
            )
