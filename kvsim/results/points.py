"""Summaries flattened into a table with one row a point."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from kvsim.results.columns import Columns
from kvsim.results.identity import Point

LATENCIES = ("ttft", "tpot", "queue", "latency")


def point_columns(
    points: Sequence[Point], summaries: Sequence[dict[str, Any]], format_version: int
) -> Columns:
    """A point that failed has its `error`, and no figures."""
    figures = [dict(_figures(summary)) for summary in summaries]
    columns: Columns = {"point": list(range(len(points)))}
    for name in dict.fromkeys(name for point in points for name in point.labels):
        labels = [point.labels.get(name) for point in points]
        numeric = all(isinstance(label, int | float) for label in labels)
        columns[name] = labels if numeric else ["none" if x is None else str(x) for x in labels]
    for name in dict.fromkeys(["hit_rate", *(name for row in figures for name in row)]):
        columns.setdefault(name, [row.get(name) for row in figures])
    return columns | {
        "error": [summary.get("error") for summary in summaries],
        "seed": [point.config["seed"] for point in points],
        "trace_hash": [point.trace_hash for point in points],
        "config": [msgspec.json.encode(point.config).decode() for point in points],
        "format_version": [format_version] * len(points),
    }


def _figures(summary: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    if "error" in summary:
        return
    for name, rate in summary["hit_rate_by_tier"].items():
        yield f"hit_rate_{name}", rate
    for name in LATENCIES:
        for statistic, seconds in summary[f"{name}_s"].items():
            yield f"{name}_{statistic}_s", seconds
    yield from ((name, value) for name, value in summary.items() if isinstance(value, int | float))
    for name, tokens in summary["read_tokens_by_tier"].items():
        yield f"read_{name}_tokens", tokens
    for cause, tokens in summary["missed_tokens"].items():
        yield f"missed_{cause}_tokens", tokens
    for name, tier in summary["tiers"].items():
        for key in ("capacity_bytes", "spilled_bytes", "loaded_bytes", "drive_writes_per_day"):
            yield f"{name}_{key}", tier.get(key)
    yield "kvsim_version", summary["kvsim_version"]
