"""A plan's page."""

from kvsim.plans.result import Plan
from kvsim.reports import plan_pictures
from kvsim.reports.page import Page, Section
from kvsim.results import display


def plan_page(plan: Plan) -> Page:
    summary = plan.summary
    bound = "The clairvoyant bound is the most that any eviction policy could read."
    sections = [
        Section("Capacity", bound, [plan_pictures.capacity_curve(plan)], [plan.capacity_rows()]),
        Section("TTL", "", [plan_pictures.ttl_curve(plan)], [plan.ttl_rows()]),
    ]
    if summary.get("trials"):
        prices = "Hardware prices are assumed rents, which the settings below give."
        sections.insert(
            0, Section("Set-ups", prices, [plan_pictures.frontier(plan)], [plan.choice_rows()])
        )
    subject = display.subject_line(summary)
    footer = f"{display.basis_line(summary)} kvsim {summary['kvsim_version']}."
    return Page(subject, plan.findings(), plan.notes(), sections, summary["config"], footer)
