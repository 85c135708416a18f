"""What a run or a sweep shows, in a few sentences, the main one first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from kvsim.cache.causes import CAUSES
from kvsim.results.display import cost_line, format_metric, format_share, hardware_line
from kvsim.results.notes import OVERLOADED
from kvsim.results.tables import Tables
from kvsim.units import format_seconds

type Means = dict[tuple[Any, ...], float]
"""A metric for each set-up, named by its values on the axes, averaged over seeds."""

_CLOSE_HIT_RATE = 0.005
_LEVERS = {
    "prefix_changed": "Keep the start of each prompt the same.",
    "expired": "A longer TTL would keep them.",
    "evicted": "More capacity, or faster spills, would keep them.",
    "other_worker": "Sticky or cache-aware routing, or a shared tier, would find them.",
    "lookback": "Another breakpoint, or a longer rules.lookback, would reach them.",
    "in_flight": "Warming the cache before parallel requests would save them.",
    "not_marked": "A later breakpoint would store them.",
}


def run_findings(summary: dict[str, Any]) -> list[str]:
    total = summary["prompt_tokens"] or 1
    tiers = " and ".join(f"{r:.1%} from {name}" for name, r in summary["hit_rate_by_tier"].items())
    found = [f"{summary['hit_rate']:.1%} of prompt tokens came from the cache: {tiers}."]
    missed = dict(summary["missed_tokens"])
    found.append(f"{format_share(missed.pop('new') / total)} were new, which no cache can serve.")
    if tokens := missed[cause := max(missed, key=missed.__getitem__)]:
        found.append(
            f"The largest other loss is {format_share(tokens / total)}: {CAUSES[cause]}. "
            f"{_LEVERS.get(cause, '')}".strip()
        )
    if (ttft := summary["ttft_s"])["p50"] is not None:
        found.append(
            f"Half of the requests had their first token within {format_seconds(ttft['p50'])}, "
            f"and 99% within {format_seconds(ttft['p99'])}."
        )
    return [
        *summary["notes"][: summary["overloaded"]],
        *found,
        f"{hardware_line(summary)} {cost_line(summary)}",
    ]


def real_axes(tables: Tables) -> list[str]:
    return [axis for axis in tables.axes if axis != "seed"]


def means(tables: Tables, metric: str) -> Means:
    columns, values = tables.columns, defaultdict(list)
    for number, value in enumerate(columns.get(metric, ())):
        if value is not None:
            values[tuple(columns[axis][number] for axis in real_axes(tables))].append(value)
    return {set_up: fmean(some) for set_up, some in values.items()}


def by_effect(tables: Tables, metric: str) -> list[tuple[str, float]]:
    """Each axis, with the mean spread that it causes while the others stay fixed; largest first."""
    effects, values = {}, means(tables, metric)
    for index, axis in enumerate(real_axes(tables)):
        lines = defaultdict(list)
        for set_up, value in values.items():
            lines[set_up[:index] + set_up[index + 1 :]].append(value)
        effects[axis] = fmean([max(line) - min(line) for line in lines.values()] or [0])
    return sorted(effects.items(), key=lambda effect: -effect[1])


def name_set_up(axes: Sequence[str], values: Sequence[Any]) -> str:
    pairs = zip(axes, values, strict=True)
    return ", ".join(f"{axis}=({v})" if "=" in str(v) else f"{axis}={v}" for axis, v in pairs)


def sweep_findings(tables: Tables) -> list[str]:
    """No overloaded set-up is named as a choice."""
    rates, kept = means(tables, "hit_rate"), keeping_up(tables)
    if not rates:
        return ["No point has a result."]
    if not kept:
        return [f"{OVERLOADED} at every set-up, so none is a choice. Add workers or faster GPUs."]
    if len(kept) < len(rates):
        lead = f"{OVERLOADED} at {len(rates) - len(kept):,} of {len(rates):,} set-ups"
        first, *rest = _comparison(tables, kept)
        return [f"{lead}. Of the others: {first}", *rest]
    return _comparison(tables, kept)


def keeping_up(tables: Tables) -> list[tuple[Any, ...]]:
    """The set-ups that are overloaded with no seed."""
    return [set_up for set_up, share in means(tables, "overloaded").items() if not share]


def _comparison(tables: Tables, set_ups: list[tuple[Any, ...]]) -> list[str]:
    axes = real_axes(tables)
    rates, times = (
        {set_up: values[set_up] for set_up in set_ups if set_up in values}
        for values in (means(tables, "hit_rate"), means(tables, "ttft_p99_s"))
    )
    low, high = min(rates.values()), max(rates.values())
    if len(rates) == 1:
        return [f"{name_set_up(axes, set_ups[0]) or 'It'} gives a mean hit rate of {high:.1%}."]
    if high - low < _CLOSE_HIT_RATE:
        found = [f"Every set-up has about the same hit rate, {low:.1%} to {high:.1%}."]
    else:
        first = next(set_up for set_up, rate in rates.items() if rate > high - _CLOSE_HIT_RATE)
        found = [
            f"{name_set_up(axes, first)} gives a hit rate of {rates[first]:.1%}.",
            "It is the first set-up within half a point of the best. "
            f"Hit rates run from {low:.1%} to {high:.1%}.",
        ]
        if len(axes) > 1:
            axis, effect = by_effect(tables, "hit_rate")[0]
            found.append(f"{axis} matters most: {100 * effect:.1f} points on average.")
    if times:
        best = min(times, key=times.__getitem__)
        fastest, slowest = (format_metric("_s", s) for s in (times[best], max(times.values())))
        found.append(
            f"The p99 time to first token runs from {fastest}, with {name_set_up(axes, best)}, "
            f"to {slowest}."
        )
    return found


def sweep_notes(tables: Tables) -> list[str]:
    """Failures, overload, and the commonest of the points' own notes."""
    errors = tables.columns["error"]
    notes = [f"Point {n} failed: {e}" for n, e in enumerate(errors) if e and e != "not run yet"]
    notes[5:] = [f"{len(notes) - 5:,} more points failed; see the error column."] * (len(notes) > 5)
    if waiting := errors.count("not run yet"):
        notes.append(f"{waiting:,} points have not run yet; the sweep's command resumes it.")
    done = [summary for summary in tables.summaries if "error" not in summary]
    counts = Counter(
        n for summary in done for n in summary["notes"] if not n.startswith(OVERLOADED)
    )
    for note, count in counts.most_common(6):
        notes.append(
            note if count == len(done) else f"At {count:,} of {len(done):,} points: {note}"
        )
    return notes
