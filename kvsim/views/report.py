"""`kvsim.report`: saved results as one HTML page that needs no other file."""

from pathlib import Path

from kvsim.audits.result import Audit, load_audit
from kvsim.errors import InputError
from kvsim.output import PAGE, Place, as_path, check_replaceable, is_page, write_file, writing
from kvsim.plans.plan import Plan, load_plan
from kvsim.results.tables import Tables
from kvsim.views.html import document_of, render
from kvsim.views.private import PrivateFolder, WithoutFolders


def report(folder: Place, out: Place | None = None, *, overwrite: bool = False) -> Path:
    """Write the page to `out`, by default report.html in the folder, and return its path."""
    path = usual = as_path(folder) / PAGE
    if out is not None:
        if (path := as_path(out)).exists() and not overwrite:
            raise InputError(f"{out} exists; choose another --out, or add --overwrite")
        check_replaceable(path, "page of kvsim's", is_page)
    page = render(document_of(_without_folders(usual.parent)), brief=False).encode()
    if path.resolve() == usual.resolve():
        with writing(folder, lock=False) as output:  # a sweep may still be filling it
            output.write(PAGE, page)
    else:
        write_file(path, page)
    return path


def _without_folders(folder: Path) -> Audit | Plan | Tables:
    for name, load in (("audit.json", load_audit), ("plan.json", load_plan)):
        if (folder / name).exists():
            result = load(folder)
            result.summary = WithoutFolders()(result.summary)
            return result
    tables = Tables(PrivateFolder(folder))
    if all(errors := tables.columns["error"]):
        raise InputError(f"{folder} has no result yet: {errors[0]}")
    return tables
