"""A sweep for the terminal."""

import shlex
from typing import Any

from kvsim.reports.console import BOLD, DIM, Styled, show, warnings
from kvsim.reports.findings import real_axes, sweep_findings, sweep_notes
from kvsim.results.display import Rows, basis_line, format_metric, point_rows
from kvsim.results.tables import Tables

_MOST_ROWS = 60


def print_list(points: list[dict[str, Any]]) -> None:
    axes = list(points[0])[:-1]
    rows = [
        [str(number), *(str(point[axis]) for axis in axes), "cannot run" * bool(point["error"])]
        for number, point in enumerate(points)
    ]
    errors = [f"Point {n}: {point['error']}" for n, point in enumerate(points) if point["error"]]
    count = f"{len(points):,} points, of which {len(points) - len(errors):,} can run."
    show([[["Point", *axes, ""], *rows], "", *warnings(errors), count])


def print_sweep(tables: Tables) -> None:
    rows = sweep_rows(tables)
    more = len(rows) - 1 - _MOST_ROWS
    bases = {basis_line(summary): None for summary in tables.summaries if "error" not in summary}
    show(
        [
            rows[: _MOST_ROWS + 1],
            *[f"... and {more:,} more"] * (more > 0),
            "",
            *(Styled(finding, BOLD) for finding in sweep_findings(tables)),
            *warnings(sweep_notes(tables)),
            *(Styled(basis, DIM) for basis in bases),
            f"For pictures: kvsim report {shlex.quote(str(tables.folder.path))}",
        ]
    )


def sweep_rows(tables: Tables) -> Rows:
    """A row for each point; or with seeds, for each set-up, with 95% confidence intervals."""
    if "seed" not in tables.axes:
        return point_rows(tables.axes, tables.columns)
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
