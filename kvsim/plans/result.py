"""What `kvsim.plan` returns, as data and as sentences and small tables."""

from html import escape
from typing import Any

from kvsim.results.display import Rows, format_metric, table_html
from kvsim.results.documents import load_document, save_document
from kvsim.units import format_bytes, format_count, format_seconds, format_usd
lazy from kvsim.output import Place

SUMMARY_NAME = "plan.json"


class Plan:
    """`summary` is what `kvsim plan --json` prints."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary

    def __repr__(self) -> str:
        return f"<kvsim.Plan: {self.findings()[0]}>"

    def _repr_html_(self) -> str:
        texts = (f"<p>{escape(text)}</p>" for text in (*self.findings(), *self.notes()))
        return "".join([*texts, table_html(self.choice_rows())])

    def save(self, folder: Place) -> None:
        save_document(folder, SUMMARY_NAME, self.summary, {})

    def findings(self) -> list[str]:
        summary, found = self.summary, []
        if best := summary.get("best"):
            found.append(
                f"{_name(best)} meets the targets for {format_usd(best['usd_per_hour'])} an hour, "
                f"with a hit rate of {best['hit_rate']:.1%} and a p99 time to first token of "
                f"{format_seconds(best['ttft_p99_s'])}."
            )
        elif summary.get("binds"):
            found.append(f"No set-up meets the targets. {summary['binds']}")
        knee, ttl = summary["capacity_knee"], format_seconds(summary["ttl_knee"]["ttl_s"])
        workers = summary["config"]["workers"]
        found.append(
            f"The trace allows a hit rate of {summary['ceiling_hit_rate']:.1%} on {workers:,} "
            f"worker{'s' * (workers > 1)}. 95% of that needs a TTL of {ttl}, and "
            f"{format_bytes(knee['capacity_bytes'])} of cache for each worker."
        )
        if (most := summary.get("max_rate")) and most["requests_per_s"]:
            found.append(
                f"As configured, the fleet keeps its latency target up to "
                f"{most['requests_per_s']:.3g} requests a second, "
                f"{most['trace.rate']:.3g} times the trace's rate."
            )
        return found

    def notes(self) -> list[str]:
        summary = self.summary
        notes = [*summary["notes"], *(summary.get("best") or {}).get("notes", ())]
        span_s = summary["trace_span_s"]
        if summary["ttl_knee"]["ttl_s"] > span_s / 4:
            notes.append(
                f"The trace spans only {format_seconds(span_s)}, so it hides longer pauses: real "
                "traffic may gain from more capacity and a longer TTL than it shows."
            )
        return list(dict.fromkeys(notes))

    def choice_rows(self) -> Rows:
        trials = filter(None, [self.summary.get("best"), *self.summary.get("runners_up", ())])
        return [["Set-up, each replayed in full", "An hour", "Hit rate", "TTFT p99"]] + [
            [
                _name(t),
                format_usd(t["usd_per_hour"]),
                f"{t['hit_rate']:.1%}",
                format_seconds(t["ttft_p99_s"]),
            ]
            for t in trials
        ]

    def capacity_rows(self) -> Rows:
        points = [p for p in self.summary["by_capacity"] if p["clairvoyant_hit_rate"] is not None]
        points += [p for p in self.summary["by_capacity"] if not p["tested"]][:1]
        return [["Cache for each worker", "Tokens", "LRU", "Clairvoyant", ""]] + [
            [
                format_bytes(p["capacity_bytes"]),
                format_count(p["capacity_tokens"]),
                *(
                    format_metric("hit_rate", p[key])
                    for key in ("hit_rate", "clairvoyant_hit_rate")
                ),
                "" if p["tested"] else "the trace never fills it",
            ]
            for p in points
        ]

    def ttl_rows(self) -> Rows:
        shown = (10, 60, 300, 900, 1800, 3600, 14_400, 86_400)
        points = [point for point in self.summary["by_ttl"] if point["ttl_s"] in shown]
        return [["TTL", "Hit rate", ""]] + [
            [
                format_seconds(p["ttl_s"]),
                f"{p['hit_rate']:.1%}",
                "" if p["tested"] else "longer than the trace",
            ]
            for p in points[: 1 + sum(point["tested"] for point in points)]
        ]


def load_plan(folder: Place) -> Plan:
    return Plan(load_document(folder, SUMMARY_NAME))


def _name(trial: dict[str, Any]) -> str:
    return ", ".join(f"{k}={'null' if v is None else v}" for k, v in trial["settings"].items())
