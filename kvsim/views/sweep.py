"""The document of a sweep, or of whatever `kvsim.load` read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from kvsim.results.notes import OVERLOADED
from kvsim.results.tables import Tables
from kvsim.units import format_metric
from kvsim.views.document import Document, Rows, Section, basis_line, trace_name
from kvsim.views.run import run_document
lazy from kvsim.views.pictures.sweep import heat_map, lines

type Means = dict[tuple[Any, ...], float]
"""A metric for each set-up, named by its values on the axes, averaged over seeds."""

_CLOSE_HIT_RATE = 0.005
_METRICS = {
    "hit_rate": "Hit rate",
    "ttft_p50_s": "TTFT p50",
    "ttft_p99_s": "TTFT p99",
    "cost_usd": "API cost",
}


def saved_document(tables: Tables) -> Document:
    """With axes, the page goes on to the point with the highest hit rate of those that keep up."""
    done = {n: summary for n, summary in enumerate(tables.summaries) if "error" not in summary}
    subject = f"{len(tables.summaries):,} points over {', '.join(tables.axes) or 'no axis'}"
    sections = [Section("All set-ups", [_rows(tables)], caption="TTFT is the time to first token.")]
    if not done:
        return Document([subject], ["No point has a result."], sections, _notes(tables))
    number = max(done, key=lambda n: (not done[n]["overloaded"], done[n]["hit_rate"]))
    run, point = run_document(tables.point(number)), tables.manifest.points[number]
    basis = [
        *dict.fromkeys(map(basis_line, done.values())),
        f"kvsim {done[number]['kvsim_version']}, seed {point.config['seed']}, "
        f"trace SHA-256 {point.trace_hash[:16]}.",
    ]
    if not tables.axes:
        return replace(run, basis=basis)
    why = "is overloaded" if run.alarm else "has the highest hit rate of those that keep up"
    detail = [Section(f"Point {number}, which {why}", remarks=run.subject), *run.sections]
    sections = [*_pictures(tables), *sections, *(replace(s, brief_rows=0) for s in detail)]
    subject += f", on {', '.join(dict.fromkeys(map(trace_name, done.values())))}"
    kept, count = keeping_up(tables), len(means(tables, "hit_rate"))
    alarm = None
    if lost := count - len(kept):
        alarm = f"{OVERLOADED} at {lost:,} of {count:,} set-ups; those are left out."
    findings = _comparison(tables, kept) if kept else ["Add workers or use faster hardware."]
    return Document([subject], findings, sections, _notes(tables), basis, alarm, point.config)


def list_document(points: list[dict[str, Any]]) -> Document:
    """Of a dry run."""
    axes = list(points[0])[:-1]
    rows = [
        [str(number), *(str(point[axis]) for axis in axes), "cannot run" * bool(point["error"])]
        for number, point in enumerate(points)
    ]
    errors = [f"Point {n}: {point['error']}" for n, point in enumerate(points) if point["error"]]
    count = f"{len(points):,} points, of which {len(points) - len(errors):,} can run."
    section = Section("", [[["Point", *axes, ""], *rows]], brief_rows=len(rows))
    return Document([], [count], [section], errors)


def real_axes(tables: Tables) -> list[str]:
    return [axis for axis in tables.axes if axis != "seed"]


def means(tables: Tables, metric: str) -> Means:
    columns, values = tables.columns, defaultdict(list)
    for number, value in enumerate(columns.get(metric, ())):
        if value is not None:
            values[tuple(columns[axis][number] for axis in real_axes(tables))].append(value)
    return {set_up: fmean(some) for set_up, some in values.items()}


def keeping_up(tables: Tables) -> list[tuple[Any, ...]]:
    """The set-ups that are overloaded with no seed."""
    return [set_up for set_up, share in means(tables, "overloaded").items() if not share]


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


def _notes(tables: Tables) -> list[str]:
    """Failures, and the commonest of the points' own notes."""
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


def _pictures(tables: Tables) -> Iterator[Section]:
    for metric, heading in (("hit_rate", "Hit rate"), ("ttft_p99_s", "Time to first token")):
        draw = [lambda m=metric: lines(tables, m), lambda m=metric: heat_map(tables, m)]
        yield Section(heading, pictures=[*draw])


def _rows(tables: Tables) -> Rows:
    """A row for each point; or with seeds, for each set-up, with 95% confidence intervals."""
    if "seed" not in tables.axes:
        return _point_rows(tables.axes, tables.columns)
    axes, names = real_axes(tables), {"hit_rate": "Hit rate", "ttft_p99_s": "TTFT p99"}
    set_ups = tables.intervals().to_dict("records")
    rows = [[*axes, "Seeds"], *([str(row[key]) for key in (*axes, "seeds")] for row in set_ups)]
    for metric, name in names.items():
        if any(value is not None for value in tables.columns.get(metric, ())):
            rows[0].append(f"{name}, ± 95%")
            for row, found in zip(
                rows[1:], tables.intervals(metric).to_dict("records"), strict=True
            ):
                values = (found["mean"], found["high"] - found["mean"])
                row.append(" ± ".join(filter(None, (format_metric(metric, v) for v in values))))
    return rows


def _point_rows(axes: Sequence[str], columns: dict[str, Any]) -> Rows:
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
