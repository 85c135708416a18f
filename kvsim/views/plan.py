"""A plan's document."""

from kvsim.plans.plan import Plan
from kvsim.units import format_bytes, format_count, format_metric, format_seconds, format_usd
from kvsim.views.document import (
    Document,
    Rows,
    Section,
    Summary,
    basis_line,
    count_workers,
    subject_lines,
)
lazy from kvsim.views.pictures import plan as pictures


def plan_document(plan: Plan) -> Document:
    summary = plan.summary
    bound = "The clairvoyant bound is the most that any eviction policy could read."
    sections = [
        Section("Set-ups", [_choice_rows(summary)], [lambda: pictures.frontier(plan)]),
        Section(
            "Capacity", [_capacity_rows(summary)], [lambda: pictures.capacity_curve(plan)], bound
        ),
        Section("TTL", [_ttl_rows(summary)], [lambda: pictures.ttl_curve(plan)]),
    ]
    basis = basis_line(summary) + " Hardware prices are assumed rents." * ("trials" in summary)
    return Document(
        subject_lines(summary),
        _findings(summary),
        sections,
        _notes(summary),
        [f"{basis} kvsim {summary['kvsim_version']}."],
        settings=summary["config"],
    )


def _findings(summary: Summary) -> list[str]:
    found = []
    if best := summary.get("best"):
        found.append(
            f"{_name(best)} meets the targets for {format_usd(best['usd_per_hour'])} an hour, "
            f"with a hit rate of {best['hit_rate']:.1%} and a p99 time to first token of "
            f"{format_seconds(best['ttft_p99_s'])}."
        )
    elif summary.get("binds"):
        found.append(f"No set-up meets the targets. {summary['binds']}")
    knee, ttl = summary["capacity_knee"], format_seconds(summary["ttl_knee"]["ttl_s"])
    found.append(
        f"The trace allows a hit rate of {summary['ceiling_hit_rate']:.1%} on "
        f"{count_workers(summary['config'])}. 95% of that needs a TTL of {ttl}, and "
        f"{format_bytes(knee['capacity_bytes'])} of cache for each worker."
    )
    if (most := summary.get("max_rate")) and most["requests_per_s"]:
        found.append(
            f"As configured, the fleet keeps its latency target up to "
            f"{most['requests_per_s']:.3g} requests a second, "
            f"{most['trace.rate']:.3g} times the trace's rate."
        )
    return found


def _notes(summary: Summary) -> list[str]:
    notes = [*summary["notes"], *(summary.get("best") or {}).get("notes", ())]
    span_s = summary["trace_span_s"]
    if summary["ttl_knee"]["ttl_s"] > span_s / 4:
        notes.append(
            f"The trace spans only {format_seconds(span_s)}, so it hides longer pauses: real "
            "traffic may gain from more capacity and a longer TTL than it shows."
        )
    return list(dict.fromkeys(notes))


def _choice_rows(summary: Summary) -> Rows:
    trials = filter(None, [summary.get("best"), *summary.get("runners_up", ())])
    return [["Set-up, each replayed in full", "An hour", "Hit rate", "TTFT p99"]] + [
        [
            _name(t),
            format_usd(t["usd_per_hour"]),
            f"{t['hit_rate']:.1%}",
            format_seconds(t["ttft_p99_s"]),
        ]
        for t in trials
    ]


def _capacity_rows(summary: Summary) -> Rows:
    points = [p for p in summary["by_capacity"] if p["clairvoyant_hit_rate"] is not None]
    points += [p for p in summary["by_capacity"] if not p["tested"]][:1]
    return [["Cache for each worker", "Tokens", "LRU", "Clairvoyant", ""]] + [
        [
            format_bytes(p["capacity_bytes"]),
            format_count(p["capacity_tokens"]),
            *(format_metric("hit_rate", p[key]) for key in ("hit_rate", "clairvoyant_hit_rate")),
            "" if p["tested"] else "the trace never fills it",
        ]
        for p in points
    ]


def _ttl_rows(summary: Summary) -> Rows:
    shown = (10, 60, 300, 900, 1800, 3600, 14_400, 86_400)
    points = [point for point in summary["by_ttl"] if point["ttl_s"] in shown]
    return [["TTL", "Hit rate", ""]] + [
        [
            format_seconds(p["ttl_s"]),
            f"{p['hit_rate']:.1%}",
            "" if p["tested"] else "longer than the trace",
        ]
        for p in points[: 1 + sum(point["tested"] for point in points)]
    ]


def _name(trial: Summary) -> str:
    return ", ".join(f"{k}={'null' if v is None else v}" for k, v in trial["settings"].items())
