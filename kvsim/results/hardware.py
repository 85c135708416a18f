"""What a fleet costs to rent, and how fast it wears its drives."""

from collections.abc import Iterator
from math import inf
from typing import Any

from kvsim.sim.setup import Setup
from kvsim.units import format_bytes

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
    known = usd is not None and tokens and duration_s
    return {
        "hardware_usd_per_hour": usd,
        "hardware_usd_per_million_tokens": usd * duration_s / 3600 / tokens * 1e6
        if usd and known
        else None,
    }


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
