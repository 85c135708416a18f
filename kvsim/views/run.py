"""A run's document."""

from math import inf

from kvsim.cache.causes import CAUSES
from kvsim.results.result import Run
from kvsim.units import (
    format_bytes,
    format_count,
    format_metric,
    format_seconds,
    format_share,
    format_usd,
)
from kvsim.views.document import (
    Document,
    Rows,
    Section,
    Summary,
    basis_line,
    subject_lines,
    usage_line,
)
lazy from kvsim.views.machine import live_section
lazy from kvsim.views.pictures import run as pictures
lazy from kvsim.views.pictures.timeline import session

_LATENCIES = {
    "ttft_s": "Time to first token",
    "queue_s": "  of which waiting",
    "tpot_s": "Time per output token",
    "latency_s": "Whole request",
}
_LEVERS = {
    "prefix_changed": "Keep the start of each prompt the same.",
    "expired": "A longer TTL would keep them.",
    "evicted": "More capacity, or faster spills, would keep them.",
    "other_worker": "Sticky or cache-aware routing, or a shared tier, would find them.",
    "lookback": "Another breakpoint, or a longer rules.lookback, would reach them.",
    "in_flight": "Warming the cache before parallel requests would save them.",
    "not_marked": "A later breakpoint would store them.",
}


def run_document(run: Run) -> Document:
    summary = run.summary
    kept_off, preemptions = summary["unspillable_tokens"], summary["preemptions"]
    sections = [
        Section(
            "Tiers",
            [_tier_rows(summary)],
            [lambda: pictures.hit_rate(run), lambda: pictures.occupancy(run)],
            "A hit rate is tokens read over all prompt tokens, so a write counts as a miss.",
            [f"5m breakpoints kept {format_count(kept_off)} tokens off the lower tiers."]
            * bool(kept_off),
        ),
        Section("Misses", [_miss_rows(summary)], [lambda: pictures.miss_causes(run)]),
        Section(
            "Latency",
            [_latency_rows(summary)],
            [lambda: pictures.latency(run)],
            remarks=[f"VRAM ran out: {preemptions:,} preemptions."] * bool(preemptions),
        ),
        *([live_section(summary)] if "live" in summary else []),
        Section(
            "Workers", [], [lambda: pictures.worker_load(run)] * (summary["config"]["workers"] > 1)
        ),
        Section(
            "One session",
            pictures=[lambda: session(run)],
            caption="Each bar is one prompt. A pause longer than a TTL loses that tier's copy.",
        ),
    ]
    notes = list(summary["notes"])
    alarm = notes.pop(0) if summary["overloaded"] else None
    basis = [basis_line(summary)]
    return Document(
        subject_lines(summary), _findings(summary), sections, notes, basis, alarm, summary["config"]
    )


def _findings(summary: Summary) -> list[str]:
    total, missed = summary["prompt_tokens"] or 1, dict(summary["missed_tokens"])
    new = format_share(missed.pop("new") / total)
    losses = f"{new} of prompt tokens were new, which no cache can serve."
    if tokens := missed[cause := max(missed, key=missed.__getitem__)]:
        losses += f" The largest other loss is {format_share(tokens / total)}: {CAUSES[cause]}."
        losses = f"{losses} {_LEVERS.get(cause, '')}".strip()
    found = [f"Hit rate {summary['hit_rate']:.1%} ({usage_line(summary)})", losses]
    if (ttft := summary["ttft_s"])["p50"] is not None:
        found.append(
            f"Half of the requests had their first token within {format_seconds(ttft['p50'])}, "
            f"and 99% within {format_seconds(ttft['p99'])}."
        )
    return [*found, _hardware_line(summary), _cost_line(summary)]


def _hardware_line(summary: Summary) -> str:
    hourly, unit = (summary.get(f"hardware_usd_per_{n}") for n in ("hour", "million_tokens"))
    if hourly is None or unit is None:
        return "Hardware has no price, for lack of gpu_hourly_usd or of a tier's limit."
    costs = f"{format_usd(hourly)} an hour, {format_usd(unit)} a million tokens"
    return f"Hardware: {costs}, at assumed rents."


def _cost_line(summary: Summary) -> str:
    if summary.get("cost_usd") is None:
        return "No cost is known."
    paid, uncached = (format_usd(summary[key]) for key in ("cost_usd", "uncached_cost_usd"))
    return f"From an API: {paid}, or {uncached} uncached, at {summary['basis']['dollars']}."


def _tier_rows(summary: Summary) -> Rows:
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


def _miss_rows(summary: Summary) -> Rows:
    rows = [["Missed because", "Tokens", "Share", ""]]
    for cause, tokens in sorted(summary["missed_tokens"].items(), key=lambda item: -item[1]):
        if tokens:
            share = format_share(tokens / summary["prompt_tokens"])
            rows.append([cause, format_count(tokens), share, CAUSES[cause]])
    return rows


def _latency_rows(summary: Summary) -> Rows:
    rows = [["Latency", *summary["ttft_s"]]]
    for key, label in _LATENCIES.items():
        if summary[key]["mean"] is not None:
            rows.append([label, *map(format_seconds, summary[key].values())])
            if measured := summary.get("measured", {}).get(key):
                errors = summary["prediction_error"][key].values()
                rows.append(["  measured", *(format_metric(key, s) for s in measured.values())])
                rows.append(["  error", *("" if e is None else f"{e:+.1%}" for e in errors)])
    return rows
