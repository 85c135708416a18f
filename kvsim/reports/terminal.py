"""A run's summary for the terminal."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from kvsim.errors import printable
from kvsim.reports.console import rows_table, show, warnings
from kvsim.reports.measured import live_parts
from kvsim.results import display
from kvsim.units import format_count


def print_summary(summary: dict[str, Any]) -> None:
    show(_parts(summary))


def _parts(summary: dict[str, Any]) -> Iterator[RenderableType]:
    name, size = display.trace_line(summary)
    yield Text(printable(name), "bold") + Text(f": {size}", "not bold")
    if left_out := summary["warmup_requests"]:
        yield f"Left out: {left_out:,} requests, warm-up {summary['config']['warmup']}"
    yield printable(display.fleet_line(summary["config"]))
    yield ""
    yield Text(f"Hit rate {summary['hit_rate']:.1%}", "bold green") + Text(_usage(summary), "none")
    yield rows_table(display.tier_rows(summary))
    if summary["unspillable_tokens"]:
        tokens = format_count(summary["unspillable_tokens"])
        yield f"5m breakpoints kept {tokens} tokens off the lower tiers."
    for rows in (display.miss_rows(summary), display.latency_rows(summary)):
        if rows[1:]:
            yield ""
            yield rows_table(rows)
    if summary["preemptions"]:
        yield f"VRAM ran out: {summary['preemptions']:,} preemptions."
    if "live" in summary:
        yield ""
        yield from live_parts(summary)
    yield ""
    yield display.hardware_line(summary)
    yield display.cost_line(summary)
    yield from warnings(summary["notes"])
    yield Text(printable(display.basis_line(summary)), "dim")


def _usage(summary: dict[str, Any]) -> str:
    read, written, plain = (
        format_count(summary[f"{counter}_tokens"])
        for counter in ("cache_read", "cache_write", "input")
    )
    return f"  ({read} tokens read, {written} written, {plain} plain input)"
