"""A plan for the terminal."""

from kvsim.plans.result import Plan
from kvsim.reports.console import DIM, GREEN, Styled, show, spaced, warnings
from kvsim.results.display import basis_line, fleet_line, trace_line


def print_plan(plan: Plan) -> None:
    summary = plan.summary
    first, *others = plan.findings()
    basis = basis_line(summary) + " Hardware prices are assumed." * ("trials" in summary)
    show([": ".join(trace_line(summary)), fleet_line(summary["config"]), ""])
    show([Styled(first, GREEN), *others])
    show(spaced(plan.choice_rows(), plan.capacity_rows(), plan.ttl_rows()))
    show(["", *warnings(plan.notes()), Styled(basis, DIM)])
