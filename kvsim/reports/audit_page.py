"""An audit's page."""

from collections.abc import Callable
from contextlib import suppress

from kvsim.audits import display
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
    groups = [display.group_rows(summary, name, 14) for name in ("model", "day", "session")]
    settings = [
        ["Change", ""],
        *([o["name"], o["setting"]] for o in summary["what_ifs"] if o["setting"]),
    ]
    sections = [
        Section(
            "What to change",
            "",
            drawn(audit_pictures.savings),
            [display.what_if_rows(summary), settings],
        ),
        Section("How far to trust this", trust, tables=[display.error_rows(summary)]),
        Section(
            "Why it missed",
            "",
            drawn(audit_pictures.miss_costs),
            [display.miss_rows(summary, 15)],
        ),
        Section("The bill", "", drawn(audit_pictures.daily_cost), groups),
    ]
    sections = [s for s in sections if s.pictures or any(rows[1:] for rows in s.tables)]
    findings = [
        display.advice(summary),
        *(f"{line(summary)}." for line in (display.bill_line, display.tokens_line)),
    ]
    footer = f"{display.basis_line(summary)} kvsim {summary['kvsim_version']}."
    return Page(
        f"An audit of {', '.join(summary['formats'])}",
        findings,
        display.remarks(summary),
        sections,
        {},
        footer,
    )
