"""An audit for the terminal."""

from collections.abc import Iterator
from typing import Any

from kvsim.audits import display
from kvsim.reports.console import BOLD, DIM, GREEN, Part, Styled, show, spaced, warnings


def print_audit(summary: dict[str, Any]) -> None:
    show(_parts(summary))


def _parts(summary: dict[str, Any]) -> Iterator[Part]:
    yield Styled(display.advice(summary), GREEN)
    yield ""
    yield Styled(f"{', '.join(summary['formats'])}: {display.bill_line(summary)}", BOLD)
    yield display.tokens_line(summary)
    groups = [display.group_rows(summary, name, 5) for name in ("model", "day", "session")]
    yield from spaced(*(rows for rows in groups if rows[2:]), *display.main_tables(summary))
    yield ""
    yield from warnings(display.remarks(summary))
    yield Styled(display.basis_line(summary), DIM)
