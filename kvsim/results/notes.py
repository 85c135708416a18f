"""What could mislead someone who read only the figures."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import fsum, inf
from operator import add, sub

from kvsim.cache.tier import Tier
from kvsim.results.times import statistics
from kvsim.sim.jobs import Records
from kvsim.sim.setup import Setup
from kvsim.traces.assemble import Trace
from kvsim.units import format_bytes, format_seconds

OVERLOADED = "Overloaded"  # how its note starts
_LONG_WAIT_S = 30.0  # assumed: longer than clients put up with


def overload(records: Records, first: int) -> str | None:
    """A message if the queue only grows, or if requests wait far longer than they take."""
    waits_s = list(map(sub, records.starts_s[first:], records.arrivals_s[first:]))
    if (longest_s := max(waits_s)) < 1:
        return None
    growth = _growth(waits_s, records.arrivals_s[-1] - records.arrivals_s[first])
    if not growth and longest_s <= _LONG_WAIT_S:
        return None
    prefills_s = list(map(sub, records.first_tokens_s[first:], records.starts_s[first:]))
    mean_s, _, _, p99_s = (time_s or 0 for time_s in statistics(waits_s).values())
    bearable_s = max(_LONG_WAIT_S, 2 * (statistics(prefills_s)["p99"] or 0))
    if not growth and p99_s <= bearable_s and longest_s <= 10 * bearable_s:
        return None
    return (
        f"{OVERLOADED}: requests wait {format_seconds(mean_s)} on average before their prefill "
        f"starts, {format_seconds(p99_s)} at p99 and {format_seconds(longest_s)} at most. "
        f"{growth}Add workers or use faster hardware."
    )


def _growth(waits_s: Sequence[float], span_s: float) -> str:
    """A sentence if the mean wait rises through every quarter of the requests, and by much."""
    if len(waits_s) < 16:
        return ""
    cuts = [len(waits_s) * quarter // 4 for quarter in range(5)]
    means_s = [fsum(waits_s[a:b]) / (b - a) for a, b in pairwise(cuts)]
    rising = all(earlier < later for earlier, later in pairwise(means_s))
    if not rising or means_s[-1] - means_s[0] < max(1.0, span_s / 100):
        return ""
    return "The queue only grows, so latency depends on the trace's length. "


def past_context(trace: Trace, setup: Setup) -> Iterator[str]:
    requests, limit = trace.requests, setup.context_tokens
    if limit and max(requests.prompt_tokens) + max(requests.output_tokens) > limit:
        sizes = map(add, requests.prompt_tokens, requests.output_tokens)
        if count := sum(map(limit.__lt__, sizes)):
            yield (
                f"{count:,} of {len(requests):,} requests exceed the model's context of "
                f"{limit:,} tokens. They are served here, but a real server would refuse them."
            )


def lost_spills(evicted_share: float, last_tier: Sequence[Tier], setup: Setup) -> str | None:
    """A message if tokens were evicted although the last of several tiers always had room."""
    name = setup.tiers[-1].name
    if setup.tiers[-1].ttl_s < setup.tiers[0].ttl_s:
        return None  # what VRAM evicted may have been too old for it
    if evicted_share < 0.001 or name == "vram" or any(t.evicted_pages for t in last_tier):
        return None
    return (
        f"{name} never filled up: the evicted tokens were dropped before they could spill, or "
        "are kept to VRAM by 5m breakpoints or the engine's settings. More capacity there will not "
        "help; more write_bandwidth or a lower tiers.vram.spill_watermark may."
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
    yield from past_context(trace, setup)
    for tier in setup.tiers:
        if span_s < tier.ttl_s < inf:
            yield (
                f"The trace spans {format_seconds(span_s)}, too short to test {tier.name}'s "
                f"TTL of {format_seconds(tier.ttl_s)}: no request comes late enough to miss it."
            )
    vram_bytes = setup.tiers[0].capacity_pages * setup.tiers[0].page_bytes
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
