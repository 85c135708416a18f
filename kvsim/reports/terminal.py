"""A run's summary for the terminal."""

from collections.abc import Iterator
from typing import Any

from kvsim.reports.console import BOLD, DIM, GREEN, Part, Styled, show, spaced, warnings
from kvsim.results import display
from kvsim.units import format_count
lazy from kvsim.reports.measured import live_parts


def print_summary(summary: dict[str, Any]) -> None:
    show(_parts(summary))


def _parts(summary: dict[str, Any]) -> Iterator[Part]:
    yield from warnings(summary["notes"][: summary["overloaded"]])
    name, size = display.trace_line(summary)
    yield Styled(name, BOLD, f": {size}")
    if left_out := summary["warmup_requests"]:
        yield f"Left out: {left_out:,} requests, warm-up {summary['config']['warmup']}"
    yield display.fleet_line(summary["config"])
    yield ""
    yield Styled(f"Hit rate {summary['hit_rate']:.1%}", GREEN, f"  ({display.usage_line(summary)})")
    yield display.tier_rows(summary)
    if summary["unspillable_tokens"]:
        tokens = format_count(summary["unspillable_tokens"])
        yield f"5m breakpoints kept {tokens} tokens off the lower tiers."
    yield from spaced(display.miss_rows(summary), display.latency_rows(summary))
    if summary["preemptions"]:
        yield f"VRAM ran out: {summary['preemptions']:,} preemptions."
    if "live" in summary:
        yield ""
        yield from live_parts(summary)
    yield ""
    yield display.hardware_line(summary)
    yield display.cost_line(summary)
    yield from warnings(summary["notes"][summary["overloaded"] :])
    yield Styled(display.basis_line(summary), DIM)
