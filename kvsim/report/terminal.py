"""A run's summary for the terminal."""

import os
from collections.abc import Iterator
from math import inf
from typing import Any

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from kvsim.errors import printable
from kvsim.manager.causes import CAUSES
from kvsim.report.console import new_table, show, warnings
from kvsim.report.measured import live_parts
from kvsim.units import format_bytes, format_count, format_seconds

_LATENCIES = {
    "ttft_s": "Time to first token",
    "queue_s": "  of which waiting",
    "tpot_s": "Time per output token",
    "latency_s": "Whole request",
}


def print_summary(summary: dict[str, Any]) -> None:
    show(_parts(summary))


def _parts(summary: dict[str, Any]) -> Iterator[RenderableType]:
    yield from _heading(summary)
    yield ""
    yield Text(f"Hit rate {summary['hit_rate']:.1%}", "bold green") + Text(_usage(summary), "none")
    yield _tiers(summary)
    if summary["unspillable_tokens"]:
        tokens = format_count(summary["unspillable_tokens"])
        yield f"5m breakpoints kept {tokens} tokens off the lower tiers."
    if any(summary["missed_tokens"].values()):
        yield ""
        yield _misses(summary)
    if summary["config"]["timing"] == "engine":
        yield ""
        yield _latencies(summary)
        if summary["preemptions"]:
            yield f"VRAM ran out: {summary['preemptions']:,} preemptions."
    if "live" in summary:
        yield ""
        yield from live_parts(summary)
    yield ""
    yield from warnings(summary["notes"])
    basis = summary["basis"]
    yield Text(f"Hit rates are {basis['hit_rates']}. Latency is {basis['latency']}.", "dim")


def _heading(summary: dict[str, Any]) -> Iterator[RenderableType]:
    config = summary["config"]
    name = printable(os.path.basename(config["trace"]["source"]))
    if summary["basis"]["trace"] == "generated":
        name += " (generated)"
    span = format_seconds(summary["trace_span_s"])
    yield Text(name, "bold") + Text(
        f": {summary['requests']:,} requests over {span}, "
        f"{format_count(summary['prompt_tokens'])} prompt tokens",
        "not bold",
    )
    if summary["warmup_requests"]:
        yield f"Left out: {summary['warmup_requests']:,} requests, warm-up {config['warmup']}"
    workers = f"{config['workers']:,} worker{'s' * (config['workers'] > 1)}"
    yield printable(
        f"{workers} of {config['gpus_per_worker']} x {config['gpu']}, {config['model']}, "
        f"{config['router']['name']} router, {config['rules']['name']} rules"
    )


def _usage(summary: dict[str, Any]) -> str:
    read, written, plain = (
        format_count(summary[f"{counter}_tokens"])
        for counter in ("cache_read", "cache_write", "input")
    )
    return f"  ({read} tokens read, {written} written, {plain} plain input)"


def _tiers(summary: dict[str, Any]) -> Table:
    table = new_table("Tier", "Hit rate", "Fleet capacity", "TTL", "Spilled in", "Loaded")
    for name, tier in summary["tiers"].items():
        size_bytes, devices = tier["capacity_bytes"], tier["devices"]
        capacity = format_bytes(inf if size_bytes is None else size_bytes)
        if size_bytes and devices > 1:
            capacity = f"{devices} x {format_bytes(size_bytes / devices)} = {capacity}"
        moved = [format_bytes(tier[key]) for key in ("spilled_bytes", "loaded_bytes")]
        table.add_row(
            name,
            f"{summary['hit_rate_by_tier'][name]:.1%}",
            capacity,
            format_seconds(inf if tier["ttl_s"] is None else tier["ttl_s"]),
            *(moved if name != "vram" else ()),
        )
    return table


def _misses(summary: dict[str, Any]) -> Table:
    table = new_table("Missed because", "Tokens", "Share")
    table.add_column(style="dim")
    for cause, tokens in sorted(summary["missed_tokens"].items(), key=lambda item: -item[1]):
        if tokens:
            share = tokens / summary["prompt_tokens"]
            shown = f"{share:.1%}" if share >= 0.0005 else "<0.1%"
            table.add_row(cause, format_count(tokens), shown, CAUSES[cause])
    return table


def _latencies(summary: dict[str, Any]) -> Table:
    table = new_table("Latency", *summary["ttft_s"])
    for key, label in _LATENCIES.items():
        if summary[key]["mean"] is not None:
            table.add_row(label, *map(format_seconds, summary[key].values()))
    return table
