"""An audit's document."""

import os

from kvsim.audits.misses import CAUSES
from kvsim.audits.result import Audit
from kvsim.units import format_count, format_usd
from kvsim.views.document import Document, Rows, Section, Summary, usage_line
lazy from kvsim.views.pictures import audit as pictures

_MOST_ROWS = 15


def audit_document(audit: Audit) -> Document:
    summary = audit.summary
    settings = [[o["name"], o["setting"]] for o in summary["what_ifs"] if o["setting"]]
    trust = "The what-ifs come from a replay. This is how far it is from what was recorded."
    groups = [_group_rows(summary, name) for name in ("model", "day", "session")]
    sections = [
        Section("What to change", [_what_if_rows(summary)], [lambda: pictures.savings(audit)]),
        Section("", [[["Change", ""], *settings]], brief_rows=0),
        Section("How far to trust this", [_error_rows(summary)], caption=trust),
        Section("Why it missed", [_cause_rows(summary)], [lambda: pictures.miss_costs(audit)]),
        Section("", [_miss_rows(summary)], brief_rows=5),
        Section("The bill", groups, [lambda: pictures.daily_cost(audit)], brief_rows=5),
    ]
    basis = (
        f"Counters are {summary['basis']['counters']}. What-ifs are simulated. Times are in UTC. "
        f"kvsim {summary['kvsim_version']}."
    )
    findings = [line(summary) for line in (_advice, _bill_line, _tokens_line)]
    subject = f"An audit of {', '.join(summary['formats'])}"
    return Document([subject], findings, sections, _remarks(summary), [basis])


def _advice(summary: Summary) -> str:
    best = summary["recommendation"]
    if best:
        share = best["saving_usd"] / summary["simulated"]["input_cost_usd"]
        saving = f"{format_usd(best['saving_usd'])}, {share:.0%} of input cost"
        return f"Save about {saving}. {best['setting']}"
    if not summary["what_ifs"]:
        return "No change can be priced: that needs each request's cache use, and its price."
    least = format_usd(summary["least_trusted_saving_usd"])
    return f"Nothing is worth changing: no setting saves more than the replay's error, {least}."


def _bill_line(summary: Summary) -> str:
    line = f"{summary['requests']:,} requests, hit rate {summary['hit_rate']:.1%}"
    if summary["cost_usd"] is None:
        return line
    at_least = "at least " * bool(summary["unpriced_models"])
    return (
        f"{line}, {at_least}{format_usd(summary['cost_usd'])} at {summary['basis']['dollars']} "
        f"({format_usd(summary['uncached_cost_usd'])} without caching)"
    )


def _tokens_line(summary: Summary) -> str:
    ratio = summary["reads_per_output_token"]
    tail = f"; {ratio:,.0f} reads for each output token" if ratio else ""
    return f"{usage_line(summary)}, {format_count(summary['output_tokens'])} output{tail}"


def _remarks(summary: Summary) -> list[str]:
    found = [f"The API would refuse {fault}" for fault in summary["rejected"][:5]]
    if (more := summary["rejected_faults"] - 5) > 0:
        found.append(f"It would refuse requests for {more:,} more faults.")
    if count := summary["unreadable_lines"]:
        found.append(f"{count:,} lines could not be read: {'; '.join(summary['unreadable'][:3])}")
    return found + list(summary["notes"])


def _group_rows(summary: Summary, name: str) -> Rows:
    """The latest days, or the costliest models or sessions."""
    groups = list(summary[f"by_{name}"].items())[::-1]
    if name != "day":
        groups.sort(
            key=lambda item: (item[1]["cost_usd"] or 0, item[1]["prompt_tokens"]), reverse=True
        )
    title = name.title() + f" (of {len(groups):,})" * (len(groups) > _MOST_ROWS)
    return [[title, "Requests", "Hit rate", "Cost", "Uncached"]] + [
        [
            key,
            f"{g['requests']:,}",
            f"{g['hit_rate']:.1%}",
            format_usd(g["cost_usd"]),
            format_usd(g["uncached_cost_usd"]),
        ]
        for key, g in groups[:_MOST_ROWS]
    ]


def _cause_rows(summary: Summary) -> Rows:
    """A miss costs what was paid for its tokens, less the price of reading them."""
    tokens, costs = summary["missed_tokens"], summary["missed_cost_usd"]
    causes = [cause for cause in tokens if tokens[cause] and summary["simulated"]]
    causes.sort(key=lambda cause: (cause == "new", -costs[cause], -tokens[cause]))
    priced = summary["cost_usd"] is not None
    return [["Missed because", "Requests", "Tokens", "Cost", ""]] + [
        [
            c,
            f"{summary['missed_requests'][c]:,}",
            format_count(tokens[c]),
            format_usd(costs[c] if priced else None),
            CAUSES[c],
        ]
        for c in causes
    ]


def _miss_rows(summary: Summary) -> Rows:
    return [["Costliest misses", "Session", "Cost", ""]] + [
        [
            miss["time"].replace("T", " ")[:16],
            (miss["session"] or "")[:8]
            if len(miss["session"] or "") == 36
            else miss["session"] or os.path.basename(miss["place"]),
            format_usd(miss["cost_usd"]),
            f"{miss['cause']}: {miss['detail']}".removesuffix(": "),
        ]
        for miss in summary["misses"][:_MOST_ROWS]
        if summary["simulated"]
    ]


def _what_if_rows(summary: Summary) -> Rows:
    return [["What if", "Input cost", "Saving", ""]] + [
        [
            o["name"],
            format_usd(o["input_cost_usd"]),
            format_usd(o["saving_usd"]),
            "" if o["setting"] else "not yours to set",
        ]
        for o in summary["what_ifs"]
    ]


def _error_rows(summary: Summary) -> Rows:
    rows = [["Error against the log", "Requests within 1%", "Hit rate", "Input cost"]]
    for name, key in (("kvsim's replay", "replay_error"), ('"Always hits"', "always_hits_error")):
        if error := summary[key]:
            cost = "" if error["input_cost"] is None else f"{error['input_cost']:+.1%}"
            rows.append(
                [
                    name,
                    f"{error['requests_within_1_percent']:.1%}",
                    f"{100 * error['hit_rate']:+.2f} points",
                    cost,
                ]
            )
    return rows
