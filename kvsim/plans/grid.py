"""The points at which a plan takes its curves, and what the curves show."""

from collections.abc import Sequence
from typing import Any

from kvsim.errors import InputError
from kvsim.plans.clairvoyant import clairvoyant_tokens
from kvsim.plans.curves import Curves, one_pass
from kvsim.results.notes import past_context
from kvsim.sim.routers import blind_routes, is_blind
from kvsim.sim.setup import Setup
from kvsim.traces.assemble import Trace

TTLS_S = [
    *(1, 2, 5, 10, 15, 20, 30, 45),
    *(60 * minutes for minutes in (1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45)),
    *(3600 * hours for hours in (1, 1.5, 2, 3, 4, 6, 8, 12, 24, 48, 168)),
]
# Eight to each doubling, from 16,384 tokens on.
_CAPACITIES_TOKENS = [round(2 ** (step / 8)) for step in range(14 * 8, 40 * 8)]
_FEWEST_POINTS = 100
_KNEE = 0.95  # of the ceiling


def measure(trace: Trace, setup: Setup) -> tuple[list[int], Curves]:
    """The capacities in pages, and the curves."""
    workers = blind_routes(setup, trace.requests)
    capacities = sorted({-(-tokens // setup.page_tokens) for tokens in _CAPACITIES_TOKENS})
    return capacities, one_pass(trace.requests, workers, setup, capacities, TTLS_S)


def curve_findings(
    trace: Trace, setup: Setup, capacities: list[int], curves: Curves
) -> dict[str, Any]:
    total, span_s = curves.prompt_tokens, trace.requests.arrivals_s[-1] / setup.rate
    if not total:
        raise InputError(f"{trace.name}: no prompt tokens are left to count after the warmup")
    shown = max(_FEWEST_POINTS, 1 + sum(pages < curves.most_pages for pages in capacities))
    tokens = [pages * setup.page_tokens for pages in capacities[:shown]]
    # The bound needs a pass for each capacity, so it is taken at the powers of two.
    bounded = [p for p in capacities[:shown] if not p & (p - 1) and p < curves.most_pages]
    bounds = dict(
        zip(
            bounded,
            clairvoyant_tokens(curves, setup.page_tokens, bounded),
            strict=True,
        )
    )
    by_capacity = [
        {
            "capacity_tokens": size,
            "capacity_bytes": pages * setup.tiers[-1].page_bytes,
            "hit_rate": read / total,
            "clairvoyant_hit_rate": bounds[pages] / total if pages in bounds else None,
            "tested": pages < curves.most_pages,
        }
        for size, pages, read in zip(tokens, capacities, curves.by_capacity, strict=False)
    ]
    by_ttl = [
        {"ttl_s": ttl_s, "hit_rate": read / total, "tested": ttl_s <= span_s}
        for ttl_s, read in zip(TTLS_S, curves.by_ttl, strict=True)
    ]
    ceiling = curves.ceiling_tokens / total
    notes = [*trace.notes, *past_context(trace, setup)]
    if not is_blind(setup) and setup.workers > 1:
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
