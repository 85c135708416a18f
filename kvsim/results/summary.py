"""The totals of a replay, as the JSON that `kvsim run --json` prints."""

from collections.abc import Mapping
from math import inf
from typing import Any

from kvsim.cache.causes import CAUSES
from kvsim.pricing.rates import Usage
from kvsim.request import NO_TTL, SHORT_TTL_S
from kvsim.results.times import Times, statistics
from kvsim.sim.fleet import Fleet
from kvsim.sim.jobs import Records
from kvsim.sim.setup import Setup


def ttl_label(ttl_s: float) -> str:
    """The name of a write counter. `tier` is for writes that have only their tiers' TTLs."""
    if ttl_s == NO_TTL:
        return "tier"
    return f"{ttl_s / 60:g}m" if ttl_s % 3600 else f"{ttl_s / 3600:g}h"


def write_ttls_s(records: Records) -> list[float]:
    return sorted({SHORT_TTL_S, 3600.0, NO_TTL, *records.writes})


def usage(records: Records, first: int, setup: Setup) -> dict[str, Any]:
    """Token counts from row `first` on. A prompt token is read, written or plain input."""
    requests = records.requests
    read = [sum(column[first:]) for column in records.reads]
    written = {ttl_s: sum(records.writes.get(ttl_s, [])[first:]) for ttl_s in write_ttls_s(records)}
    missed = {cause: sum(records.missed.get(cause, [])[first:]) for cause in CAUSES}
    prompts = [0] * setup.workers
    for worker, tokens in zip(records.workers[first:], requests.prompt_tokens[first:], strict=True):
        prompts[worker] += tokens
    total = sum(prompts)
    plain = total - sum(read) - sum(written.values())
    by_tier = {tier.name: tokens for tier, tokens in zip(setup.tiers, read, strict=True)}
    short_lived = sum(tokens for ttl_s, tokens in written.items() if ttl_s <= SHORT_TTL_S)
    return {
        "requests": len(requests) - first,
        **Usage(
            plain, sum(written.values()), 0, sum(read), sum(requests.output_tokens[first:])
        ).named(),
        "hit_rate": sum(read) / (total or 1),
        "hit_rate_by_tier": {name: tokens / (total or 1) for name, tokens in by_tier.items()},
        "read_tokens_by_tier": by_tier,
        "write_tokens_by_ttl": {ttl_label(ttl_s): tokens for ttl_s, tokens in written.items()},
        "unspillable_tokens": short_lived if len(setup.tiers) > 1 else 0,
        "missed_tokens": missed,
        "prompt_tokens_by_worker": prompts,
    }


def latency(times: Mapping[str, Times], first: int) -> dict[str, Any]:
    return {name: statistics(times_s(slice(first, None))) for name, times_s in times.items()}


def comparison(predicted: Mapping[str, Any], measured: Mapping[str, Any]) -> dict[str, Any]:
    """A recorded run's own latencies, and the replay's error on each."""
    errors = {
        name: {key: predicted[name][key] / real - 1 if real else None for key, real in row.items()}
        for name, row in measured.items()
    }
    return {"measured": measured, "prediction_error": errors}


def storage(fleet: Fleet, setup: Setup) -> dict[str, Any]:
    """Each tier's totals over the fleet. None stands for unlimited and never."""
    tiers = {}
    for spec, level in zip(setup.tiers, fleet.cache.tiers, strict=True):
        pages = spec.capacity_pages * len(level)
        tiers[spec.name] = {
            "devices": len(level),
            "capacity_bytes": None if pages == inf else pages * spec.page_bytes,
            "capacity_tokens": None if pages == inf else pages * setup.page_tokens,
            "ttl_s": None if spec.ttl_s == inf else spec.ttl_s,
            "spilled_bytes": sum(fleet.spilled_pages[t] for t in level) * setup.page_bytes,
            "loaded_bytes": sum(fleet.loaded_pages[t] for t in level) * setup.page_bytes,
        }
    return tiers


def add_measured(summary: dict[str, Any], live: dict[str, Any]) -> None:
    """Add a live replay's findings. Bytes moved become those that the store really moved."""
    for key in ("verified_bytes", "corrupt_blocks"):
        summary[key] = live.pop(key)
    summary["notes"] += live.pop("notes")
    summary["basis"]["bytes_moved"] = "measured"
    summary["live"] = live
    for name, tier in list(live["tiers"].items())[1:]:
        summary["tiers"][name]["spilled_bytes"] = tier["spills"]["size_bytes"]
        summary["tiers"][name]["loaded_bytes"] = tier["loads"]["size_bytes"]
