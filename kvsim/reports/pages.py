"""`kvsim.report`: saved results as one HTML page that needs no other file."""

import os
from pathlib import Path

from kvsim.audits import result as audits
from kvsim.errors import InputError
from kvsim.plans import result as plans
from kvsim.reports.audit_page import audit_page
from kvsim.reports.page import render
from kvsim.reports.plan_page import plan_page
from kvsim.reports.results_page import results_page
from kvsim.results.files import write_bytes
from kvsim.results.tables import load
from kvsim.results.writable import check_writable_file


def report(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write the page to `out`, by default report.html in the folder, and return its path."""
    if out is not None and Path(out).expanduser().exists() and not overwrite:
        raise InputError(f"{out} exists; choose another --out, or add --overwrite")
    path = Path(out or Path(folder, "report.html")).expanduser()
    if out is not None:
        check_writable_file(out)
    if Path(folder, audits.SUMMARY_NAME).expanduser().exists():
        page = audit_page(audits.load_audit(folder))
    elif Path(folder, plans.SUMMARY_NAME).expanduser().exists():
        page = plan_page(plans.load_plan(folder))
    else:
        page = results_page(load(folder))
    write_bytes(path, render(page).encode())
    return path
