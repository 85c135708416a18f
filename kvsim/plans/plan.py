"""`kvsim.plan`: the curves that a trace allows, and the set-up that meets the targets."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from math import inf
from typing import Any

import msgspec

from kvsim.config.loading import Setting, Source, as_builtins, build_config, read_settings
from kvsim.config.resolve import build_setup, check_fit, load_trace
from kvsim.config.schema import Config
from kvsim.errors import InputError
from kvsim.plans.clairvoyant import clairvoyant_tokens
from kvsim.plans.curves import Curves, one_pass
from kvsim.plans.result import Plan
from kvsim.plans.search import Searcher
from kvsim.results.documents import check_out
from kvsim.runner import collector_paused
from kvsim.sim.replay import Progress
from kvsim.sim.routers import BLIND_ROUTERS, blind_routes
from kvsim.sim.setup import Setup
from kvsim.traces.assemble import Trace
from kvsim.units import format_seconds
from kvsim.version import __version__

_TTLS_S = [
    *(1, 2, 5, 10, 15, 20, 30, 45),
    *(60 * minutes for minutes in (1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45)),
    *(3600 * hours for hours in (1, 1.5, 2, 3, 4, 6, 8, 12, 24, 48, 168)),
]
# Eight to each doubling, from 16,384 tokens on.
_CAPACITIES_TOKENS = [round(2 ** (step / 8)) for step in range(14 * 8, 40 * 8)]
_FEWEST_POINTS = 100
_KNEE = 0.95  # of the ceiling
_USUAL_TRIALS = 35


def plan(
    config: Source = None,
    *overrides: Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Plan:
    """Give hit rate against capacity and TTL; and with `targets`, the cheapest set-up for them.

    Settings are given as to `kvsim.run`. `out` is a folder to save the plan in.
    """
    given = read_settings(config, *overrides, settings, {"tensors": "none"})
    checked = build_config(given)
    if out is not None and not overwrite:
        check_out(out)
    setup = build_setup(checked)
    with collector_paused():
        trace = load_trace(checked, setup.book)
        summary = _curves(trace, setup)
        if checked.targets.hit_rate or checked.targets.ttft_p99:
            summary |= _choose(given, checked, setup, trace, progress)
    summary["basis"] = {
        "trace": "generated" if trace.generated else "read from a file",
        "hit_rates": "simulated",
        "latency": f"simulated from {setup.timing_basis}"
        if "trials" in summary
        else "not simulated",
    }
    result = Plan(summary | {"config": as_builtins(checked), "kvsim_version": __version__})
    if out is not None:
        result.save(out)
    return result


def _measure(trace: Trace, setup: Setup) -> tuple[list[int], list[int], Curves]:
    """Each request's worker, the capacities in pages, and the curves."""
    workers = blind_routes(setup, trace.requests)
    capacities = sorted({-(-tokens // setup.page_tokens) for tokens in _CAPACITIES_TOKENS})
    return workers, capacities, one_pass(trace.requests, workers, setup, capacities, _TTLS_S)


def _curves(trace: Trace, setup: Setup) -> dict[str, Any]:
    workers, capacities, curves = _measure(trace, setup)
    total, span_s = curves.prompt_tokens, trace.requests[-1].arrival_s / setup.rate
    if not total:
        raise InputError(f"{trace.name}: no prompt tokens are left to count after the warmup")
    shown = max(_FEWEST_POINTS, 1 + sum(pages < curves.most_pages for pages in capacities))
    tokens = [pages * setup.page_tokens for pages in capacities[:shown]]
    # The bound needs a pass for each capacity, so it is taken at the powers of two.
    bounded = [p for p in capacities[:shown] if not p & (p - 1) and p < curves.most_pages]
    bounds = dict(
        zip(
            bounded,
            clairvoyant_tokens(trace.requests, workers, setup, bounded, curves.ceiling_tokens),
            strict=True,
        )
    )
    by_capacity = [
        {
            "capacity_tokens": size,
            "capacity_bytes": pages * setup.page_bytes,
            "hit_rate": read / total,
            "clairvoyant_hit_rate": bounds[pages] / total if pages in bounds else None,
            "tested": pages < curves.most_pages,
        }
        for size, pages, read in zip(tokens, capacities, curves.by_capacity, strict=False)
    ]
    by_ttl = [
        {"ttl_s": ttl_s, "hit_rate": read / total, "tested": ttl_s <= span_s}
        for ttl_s, read in zip(_TTLS_S, curves.by_ttl, strict=True)
    ]
    ceiling = curves.ceiling_tokens / total
    notes = [*trace.notes]
    if setup.router.name not in BLIND_ROUTERS and setup.workers > 1:
        notes.append(
            f"The curves assume sticky routing, since {setup.router.name} depends on the load."
        )
    return {
        "requests": len(trace.requests),
        "prompt_tokens": total,
        "trace_span_s": span_s,
        "ceiling_hit_rate": ceiling,
        "capacity_knee": _knee(by_capacity, ceiling),
        "ttl_knee": _knee(by_ttl, ceiling),
        "by_capacity": by_capacity,
        "by_ttl": by_ttl,
        "notes": notes,
    }


def _knee(points: Sequence[dict[str, Any]], ceiling: float) -> dict[str, Any]:
    return next((point for point in points if point["hit_rate"] >= _KNEE * ceiling), points[-1])


def _choose(
    given: list[Setting], config: Config, setup: Setup, trace: Trace, progress: Progress | None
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
        return _measure(trace, msgspec.structs.replace(setup, workers=workers))[1:]

    best = curves(1)[1]
    if least_rate * best.prompt_tokens > best.ceiling_tokens:
        ceiling = best.ceiling_tokens / best.prompt_tokens
        why = f"Hit rate binds: even with no limits, these rules and this trace give {ceiling:.1%}."
        return {"best": None, "runners_up": [], "binds": why, "max_rate": None, "trials": []}
    # Long enough for every hit that the trace has.
    longest_s = next(
        (t for t, n in zip(_TTLS_S, best.by_ttl, strict=True) if n == best.ceiling_tokens), inf
    )
    ttl_key = f"tiers.{tier.name}.ttl"
    ttls = [{ttl_key: _ttl(t)} for t in _TTLS_S if setup.tiers[0].ttl_s < t < longest_s]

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
    if targets.ttft_p99 and (rate := searcher.highest_rate({}, setup.rate)):
        span_s = trace.requests[-1].arrival_s / rate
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
