"""An audit for the terminal."""

from collections.abc import Iterator
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from kvsim.audits import display
from kvsim.errors import printable
from kvsim.reports.console import rows_table, show, warnings


def print_audit(summary: dict[str, Any]) -> None:
    show(_parts(summary))


def _parts(summary: dict[str, Any]) -> Iterator[RenderableType]:
    yield Text(printable(display.advice(summary)), "bold green")
    yield ""
    yield Text(f"{', '.join(summary['formats'])}: {display.bill_line(summary)}", "bold")
    yield display.usage_line(summary)
    groups = [display.group_rows(summary, name, 5) for name in ("model", "day", "session")]
    for rows in (
        *(rows for rows in groups if rows[2:]),
        display.cause_rows(summary),
        display.miss_rows(summary, 5),
        display.what_if_rows(summary),
        display.error_rows(summary),
    ):
        if rows[1:]:
            yield ""
            yield rows_table(rows)
    yield ""
    yield from warnings(display.remarks(summary))
    yield Text(display.basis_line(summary), "dim")
