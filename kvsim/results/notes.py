"""What could mislead someone who read only the figures."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import fsum, inf

from kvsim.sim.keeper import Keeper
from kvsim.sim.records import Records
from kvsim.sim.setup import Setup
from kvsim.traces.assemble import Trace
from kvsim.units import format_bytes, format_seconds


def overload(records: Records, first: int) -> str | None:
    """A message if the mean wait rises through every quarter of the requests, and is long."""
    starts_s, arrivals_s = records.starts_s, records.arrivals_s
    if (count := len(arrivals_s) - first) < 16:
        return None
    cuts = [first + count * quarter // 4 for quarter in range(5)]
    waits_s = [(fsum(starts_s[a:b]) - fsum(arrivals_s[a:b])) / (b - a) for a, b in pairwise(cuts)]
    span_s = arrivals_s[-1] - arrivals_s[first]
    rising = all(earlier < later for earlier, later in pairwise(waits_s))
    if not rising or waits_s[-1] - waits_s[0] < max(1.0, span_s / 100):
        return None
    return (
        f"Overloaded: the queue only grows. The mean wait rose from {format_seconds(waits_s[0])} "
        f"in the first quarter of the requests to {format_seconds(waits_s[-1])} in the last, so "
        "latency depends on the trace's length. Add workers or use faster hardware."
    )


def lost_spills(evicted_share: float, last_tier: Sequence[Keeper], vram_ttl_s: float) -> str | None:
    """A message if tokens were evicted although the last of several tiers always had room."""
    name = last_tier[0].spec.name
    if last_tier[0].spec.ttl_s < vram_ttl_s:
        return None  # what VRAM evicted may have been too old for it
    if evicted_share < 0.001 or name == "vram" or any(k.tier.evicted_pages for k in last_tier):
        return None
    return (
        f"{name} never filled up: the evicted tokens were dropped before they could spill, or "
        "were under 5m breakpoints. More capacity there will not help; more write_bandwidth or "
        "a lower tiers.vram.spill_watermark may."
    )


def unpriced(models: Sequence[str]) -> str | None:
    names = ", ".join(models)
    return (
        f"No price is known for {names}, so dollars leave it out. Set pricing.models."
        if models
        else None
    )


def caveats(trace: Trace, setup: Setup, span_s: float) -> Iterator[str]:
    yield from trace.notes
    for tier in setup.tiers:
        if span_s < tier.ttl_s < inf:
            yield (
                f"The trace spans {format_seconds(span_s)}, too short to test {tier.name}'s "
                f"TTL of {format_seconds(tier.ttl_s)}: no request comes late enough to miss it."
            )
    vram_bytes = setup.tiers[0].capacity_pages * setup.page_bytes
    # `auto` is an estimate, so a size a little over it may well be real.
    if setup.step_time and setup.free_vram_bytes * 1.1 < vram_bytes < inf:
        yield (
            f"tiers.vram.capacity is {format_bytes(vram_bytes)}, but a worker's GPUs have about "
            f"{format_bytes(setup.free_vram_bytes)} for KV."
        )
    book = setup.book
    if book.unknown_models:
        names = ", ".join(repr(name) for name in sorted(set(book.unknown_models)))
        yield f"The {book.name} rules do not know {names}, and used their defaults."
    if not any(book[request.model].breakpoints(request) for request in trace.requests):
        yield (
            "Nothing was cached: no request has a breakpoint at or past the minimum length. "
            "Mark blocks in the trace, set rules.automatic=true, or lower rules.minimum."
        )
