"""A plan for the terminal."""

from rich.text import Text

from kvsim.errors import printable
from kvsim.plans.result import Plan
from kvsim.reports.console import rows_table, show, warnings
from kvsim.results.display import basis_line, fleet_line, trace_line


def print_plan(plan: Plan) -> None:
    summary = plan.summary
    first, *others = plan.findings()
    show([printable(": ".join(trace_line(summary))), printable(fleet_line(summary["config"])), ""])
    show([Text(first, "bold green"), *others])
    for rows in (plan.choice_rows(), plan.capacity_rows(), plan.ttl_rows()):
        if rows[1:]:
            show(["", rows_table(rows)])
    show(
        [
            "",
            *warnings(plan.notes()),
            Text(
                printable(
                    f"{basis_line(summary)} Hardware prices are assumed."
                    if "trials" in summary
                    else basis_line(summary)
                ),
                "dim",
            ),
        ]
    )
