"""Figures as short text and small tables, for the terminal, notebooks and pages alike."""

import os
from collections.abc import Iterable, Sequence
from math import inf
from typing import Any
lazy from html import escape

from kvsim.cache.causes import CAUSES
from kvsim.results.columns import Columns
from kvsim.units import format_bytes, format_count, format_seconds, format_usd

type Rows = list[list[str]]
"""A table's header, and then its rows."""

_LATENCIES = {
    "ttft_s": "Time to first token",
    "queue_s": "  of which waiting",
    "tpot_s": "Time per output token",
    "latency_s": "Whole request",
}
_METRICS = {
    "hit_rate": "Hit rate",
    "ttft_p50_s": "TTFT p50",
    "ttft_p99_s": "TTFT p99",
    "cost_usd": "API cost",
}
_MOST_ROWS_IN_A_NOTEBOOK = 40


def trace_line(summary: dict[str, Any]) -> tuple[str, str]:
    """The trace's name, and its size."""
    name = os.path.basename(summary["config"]["trace"]["source"])
    name += " (generated)" * (summary["basis"]["trace"] == "generated")
    return name, (
        f"{summary['requests']:,} requests over {format_seconds(summary['trace_span_s'])}, "
        f"{format_count(summary['prompt_tokens'])} prompt tokens"
    )


def fleet_line(config: dict[str, Any]) -> str:
    workers = f"{config['workers']:,} worker{'s' * (config['workers'] > 1)}"
    return (
        f"{workers} of {config['gpus_per_worker']} x {config['gpu']}, {config['model']}, "
        f"{config['router']['name']} router, {config['rules']['name']} rules"
    )


def subject_line(summary: dict[str, Any]) -> str:
    return f"{': '.join(trace_line(summary))}. {fleet_line(summary['config'])}."


def usage_line(summary: dict[str, Any]) -> str:
    read, written, plain = (
        format_count(summary[f"{name}_tokens"]) for name in ("cache_read", "cache_write", "input")
    )
    return f"{read} tokens read, {written} written, {plain} plain input"


def hardware_line(summary: dict[str, Any]) -> str:
    hourly, unit = (summary.get(f"hardware_usd_per_{n}") for n in ("hour", "million_tokens"))
    if hourly is None or unit is None:
        return "Hardware has no price, for lack of gpu_hourly_usd or of a tier's limit."
    costs = f"{format_usd(hourly)} an hour, {format_usd(unit)} a million tokens"
    return f"Hardware: {costs}, at assumed rents."


def cost_line(summary: dict[str, Any]) -> str:
    if summary.get("cost_usd") is None:
        return "No cost is known."
    paid, uncached = (format_usd(summary[key]) for key in ("cost_usd", "uncached_cost_usd"))
    return f"From an API: {paid}, or {uncached} uncached, at {summary['basis']['dollars']}."


def basis_line(summary: dict[str, Any]) -> str:
    basis = summary["basis"]
    return f"Hit rates are {basis['hit_rates']}. Latency is {basis['latency']}."


def tier_rows(summary: dict[str, Any]) -> Rows:
    rows = [["Tier", "Hit rate", "Fleet capacity", "TTL", "Spilled in", "Loaded"]]
    for name, tier in summary["tiers"].items():
        size_bytes, devices = tier["capacity_bytes"], tier["devices"]
        capacity = format_bytes(inf if size_bytes is None else size_bytes)
        if size_bytes and devices > 1:
            capacity = f"{devices} x {format_bytes(size_bytes / devices)} = {capacity}"
        moved = [format_bytes(tier[key]) for key in ("spilled_bytes", "loaded_bytes")]
        ttl = format_seconds(inf if tier["ttl_s"] is None else tier["ttl_s"])
        rate = f"{summary['hit_rate_by_tier'][name]:.1%}"
        rows.append([name, rate, capacity, ttl, *(moved if name != "vram" else ("", ""))])
    return rows


def miss_rows(summary: dict[str, Any]) -> Rows:
    rows = [["Missed because", "Tokens", "Share", ""]]
    for cause, tokens in sorted(summary["missed_tokens"].items(), key=lambda item: -item[1]):
        if tokens:
            share = format_share(tokens / summary["prompt_tokens"])
            rows.append([cause, format_count(tokens), share, CAUSES[cause]])
    return rows


def latency_rows(summary: dict[str, Any]) -> Rows:
    rows = [["Latency", *summary["ttft_s"]]]
    for key, label in _LATENCIES.items():
        if summary[key]["mean"] is not None:
            rows.append([label, *map(format_seconds, summary[key].values())])
            if measured := summary.get("measured", {}).get(key):
                errors = summary["prediction_error"][key].values()
                rows.append(["  measured", *(format_metric(key, s) for s in measured.values())])
                rows.append(["  error", *("" if e is None else f"{e:+.1%}" for e in errors)])
    return rows


def point_rows(axes: Sequence[str], columns: Columns) -> Rows:
    metrics = [name for name in _METRICS if any(v is not None for v in columns.get(name, ()))]
    rows = [["Point", *axes, *(_METRICS[name] for name in metrics), ""]]
    for number, error in enumerate(columns["error"]):
        labels = [str(columns[axis][number]) for axis in axes]
        figures = [format_metric(name, columns[name][number]) for name in metrics]
        remark = "not run yet" if error == "not run yet" else "failed"
        if not error:
            remark = "overloaded" * columns["overloaded"][number]
        rows.append([str(number), *labels, *figures, remark])
    return rows


def format_share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 or not share else "<0.1%"


def format_metric(name: str, value: float | None) -> str:
    """A value of a column, in the unit that the column's name gives."""
    if value is None or value != value:
        return ""
    if name.startswith("hit_rate"):
        return f"{value:.1%}"
    if name.endswith("_s"):
        return format_seconds(value)
    if "usd" in name:
        return format_usd(value)
    return format_bytes(value) if name.endswith("_bytes") else format_count(value)


def table_html(rows: Rows) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(_element(tag, cell) for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows[1:])
    return f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>" * bool(body)


def summary_html(headline: str, subject: str, tables: Iterable[Rows], notes: Iterable[str]) -> str:
    heading = f"<p>{_element('b', headline)}<br>{_element('span', subject)}</p>"
    remarks = (f"<p>{_element('i', note)}</p>" for note in notes)
    return "".join([heading, *map(table_html, tables), *remarks])


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"


def run_html(summary: dict[str, Any]) -> str:
    tables = (rows(summary) for rows in (tier_rows, miss_rows, latency_rows))
    notes = (*summary["notes"], basis_line(summary))
    return summary_html(f"Hit rate {summary['hit_rate']:.1%}", subject_line(summary), tables, notes)


def points_html(axes: Sequence[str], columns: Columns) -> str:
    rows = point_rows(axes, columns)
    more = len(rows) - 1 - _MOST_ROWS_IN_A_NOTEBOOK
    rest = f"<p>{more:,} more points are in <code>.points</code>.</p>" if more > 0 else ""
    return table_html(rows[: _MOST_ROWS_IN_A_NOTEBOOK + 1]) + rest
