"""An audit's page."""

from collections.abc import Callable
from contextlib import suppress

from kvsim.audits import display as audit_display
from kvsim.audits.result import Audit
from kvsim.errors import InputError
from kvsim.reports import audit_pictures
from kvsim.reports.canvas import Picture
from kvsim.reports.page import Page, Section


def audit_page(audit: Audit) -> Page:
    summary = audit.summary

    def drawn(picture: Callable[[Audit], Picture]) -> list[Picture]:
        with suppress(InputError):  # nothing to draw
            return [picture(audit)]
        return []

    trust = "The what-ifs come from a replay. This is how far it is from what was recorded."
    groups = [audit_display.group_rows(summary, name, 14) for name in ("model", "day", "session")]
    settings = [
        ["Change", ""],
        *([o["name"], o["setting"]] for o in summary["what_ifs"] if o["setting"]),
    ]
    sections = [
        Section(
            "What to change",
            "",
            drawn(audit_pictures.savings),
            [audit_display.what_if_rows(summary), settings],
        ),
        Section("How far to trust this", trust, tables=[audit_display.error_rows(summary)]),
        Section(
            "Why it missed",
            "",
            drawn(audit_pictures.miss_costs),
            [audit_display.miss_rows(summary, 15)],
        ),
        Section("The bill", "", drawn(audit_pictures.daily_cost), groups),
    ]
    sections = [s for s in sections if s.pictures or any(rows[1:] for rows in s.tables)]
    findings = [
        audit_display.advice(summary),
        *(f"{line(summary)}." for line in (audit_display.bill_line, audit_display.usage_line)),
    ]
    footer = f"{audit_display.basis_line(summary)} kvsim {summary['kvsim_version']}."
    return Page(
        f"An audit of {', '.join(summary['formats'])}",
        findings,
        audit_display.remarks(summary),
        sections,
        {},
        footer,
    )
