"""The set-ups that a search may choose from, as the curves bound them."""

from functools import cache
from math import inf
from typing import Any

import msgspec
from msgspec.structs import replace

from kvsim.config.loading import Setting
from kvsim.config.resolve import check_fit
from kvsim.config.schema import Config
from kvsim.errors import InputError
from kvsim.plans.curves import Curves
from kvsim.plans.grid import TTLS_S, measure
from kvsim.plans.search import Searcher
from kvsim.sim.replay import Progress
from kvsim.sim.setup import Setup
from kvsim.traces.assemble import Trace
from kvsim.units import format_seconds

_USUAL_TRIALS = 35


def choose(
    given: list[Setting],
    config: Config,
    setup: Setup,
    trace: Trace,
    measured: tuple[list[int], Curves],
    progress: Progress | None,
) -> dict[str, Any]:
    """The slowest tier is sized. VRAM comes with the GPUs, and tiers between stay as they are."""
    targets, tier = config.targets, setup.tiers[-1]
    if setup.step_time is None:
        raise InputError("targets: choosing workers needs their timing; use timing: engine")
    if setup.worker_hourly_usd is None:
        raise InputError(f"gpu_hourly_usd is missing, and {config.gpu} has no price; set it")
    check_fit(trace, setup)
    least_rate = targets.hit_rate.share if targets.hit_rate else 0.0

    @cache
    def curves(workers: int) -> tuple[list[int], Curves]:
        if workers == setup.workers:
            return measured
        capacities, found = measure(trace, replace(setup, workers=workers))
        return capacities, replace(found, reuses=[])

    best = curves(1)[1]
    if least_rate * best.prompt_tokens > best.ceiling_tokens:
        ceiling = best.ceiling_tokens / best.prompt_tokens
        why = f"Hit rate binds: even with no limits, these rules and this trace give {ceiling:.1%}."
        return {"best": None, "runners_up": [], "binds": why, "max_rate": None, "trials": []}
    # Long enough for every hit that the trace has.
    longest_s = next(
        (t for t, n in zip(TTLS_S, best.by_ttl, strict=True) if n == best.ceiling_tokens), inf
    )
    ttl_key = f"tiers.{tier.name}.ttl"
    ttls = [{ttl_key: _ttl(t)} for t in TTLS_S if setup.tiers[0].ttl_s < t < longest_s]

    def tiers(workers: int) -> list[dict[str, Any]]:
        if len(setup.tiers) == 1:
            return [{}, {ttl_key: _ttl(max(longest_s, tier.ttl_s))}]
        capacities, found = curves(workers)
        points = list(zip(capacities, found.by_capacity, strict=True))
        # Smaller than VRAM it adds nothing; and a replay reads no more than the curve says.
        low = next(
            p for p, n in points if n >= min(least_rate * found.prompt_tokens, found.ceiling_tokens)
        )
        high = next(p for p, n in points if n == found.ceiling_tokens)
        sizes = [
            p
            for p in capacities[::2]
            if max(low * 0.8, setup.tiers[0].capacity_pages / 2) <= p < high
        ]
        sizes_gb = [
            p * setup.page_bytes * min(tier.shared_by, workers) / 1e9 for p in (*sizes, 1.5 * high)
        ]
        sized = [
            {f"tiers.{tier.name}.capacity": f"{float(f'{gb:.2g}'):g}GB", ttl_key: _ttl(longest_s)}
            for gb in sizes_gb
        ]
        return [{f"tiers.{tier.name}": None}, *sized]

    tell = progress or (lambda done, total: None)
    searcher = Searcher(
        given, trace, targets, lambda done: tell(done, max(done + 1, _USUAL_TRIALS))
    )
    found, binds = searcher.cheapest(setup.workers, tiers, ttls)
    max_rate = None
    if targets.ttft_p99 and (rate := searcher.highest_rate(setup.rate, setup.warmup_s)):
        span_s = trace.requests.arrivals_s[-1] / rate
        max_rate = {
            "trace.rate": rate,
            "requests_per_s": len(trace.requests) / span_s if span_s else None,
        }
    return {
        "best": msgspec.to_builtins(found[0]) if found else None,
        "runners_up": msgspec.to_builtins(found[1:]),
        "binds": binds,
        "max_rate": max_rate,
        "trials": msgspec.to_builtins(list(searcher.trials.values())),
    }


def _ttl(seconds: float) -> str:
    return format_seconds(seconds).replace(" min", "m").replace(" ", "")
