"""`kvsim.report`: saved results as one HTML page that needs no other file."""

import os
from pathlib import Path

from kvsim.audits import result as audits
from kvsim.errors import InputError
from kvsim.output import PAGE, as_path, check_replaceable, is_page, write_file, writing
from kvsim.plans import result as plans
from kvsim.reports.audit_page import audit_page
from kvsim.reports.page import render
from kvsim.reports.plan_page import plan_page
from kvsim.reports.private import PrivateFolder, WithoutFolders
from kvsim.reports.results_page import results_page
from kvsim.results.tables import Tables


def report(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write the page to `out`, by default report.html in the folder, and return its path."""
    if out is not None and as_path(out).exists() and not overwrite:
        raise InputError(f"{out} exists; choose another --out, or add --overwrite")
    path = as_path(out or as_path(folder) / PAGE)
    if out is not None:
        check_replaceable(path, "page of kvsim's", is_page)
    if (as_path(folder) / audits.SUMMARY_NAME).exists():
        audit = audits.load_audit(folder)
        audit.summary = WithoutFolders()(audit.summary)
        page = audit_page(audit)
    elif (as_path(folder) / plans.SUMMARY_NAME).exists():
        page = plan_page(plans.Plan(WithoutFolders()(plans.load_plan(folder).summary)))
    else:
        page = results_page(Tables(PrivateFolder(folder)))
    if path.resolve() == (as_path(folder) / PAGE).resolve():
        with writing(folder, lock=False) as output:  # a sweep may still be filling it
            output.write(PAGE, render(page).encode())
    else:
        write_file(path, render(page).encode())
    return path
