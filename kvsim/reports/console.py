"""Text and tables for the terminal. Whatever a name holds, it is shown as text."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

lazy from rich.cells import cell_len

from kvsim.errors import printable
from kvsim.results.display import Rows

BOLD, DIM, YELLOW, RED, GREEN = "1", "2", "33", "1;31", "1;32"


class Styled(NamedTuple):
    text: str
    style: str
    rest: str = ""  # of the line, without the style


type Part = str | Styled | Rows


def show(parts: Iterable[Part]) -> None:
    """Print a line for each text, and a table for each list of rows."""
    coloured = sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"
    for part in parts:
        lines = _table(part) if isinstance(part, list) else [part]
        for line in lines:
            text, style, rest = Styled(line, "") if isinstance(line, str) else line
            text = (
                f"\x1b[{style}m{printable(text)}\x1b[0m" if coloured and style else printable(text)
            )
            print(text + printable(rest))


def spaced(*tables: Rows) -> Iterator[Part]:
    """The tables that have rows, each after an empty line."""
    for rows in tables:
        yield from ("", rows) if rows[1:] else ()


def warnings(notes: Iterable[str]) -> Iterator[Styled]:
    for note in notes:
        yield Styled(note, RED if note.startswith("Overloaded") else YELLOW)


def _table(rows: Rows) -> Iterator[Styled]:
    """Figures go to the right. A column without a header is a remark."""
    columns: list[list[str]] = []
    for column in zip(*rows, strict=True):
        cells = [(cell, _width(cell)) for cell in map(printable, column)]
        most, to_right = max(width for _, width in cells), columns and column[0]
        pad = str.rjust if to_right else str.ljust
        columns.append([pad(cell, most - width + len(cell)) for cell, width in cells])
    for number, row in enumerate(zip(*columns, strict=True)):
        yield Styled("  ".join(row).rstrip(), "" if number else BOLD)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return cell_len(text)
