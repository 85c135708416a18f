"""A document on the terminal. Whatever a name holds, it is shown as text."""

import os
import sys
from collections.abc import Iterator

lazy from rich.cells import cell_len

from kvsim.errors import printable
from kvsim.views.document import Document, Rows

_BOLD, _DIM, _YELLOW, _RED, _GREEN = "1", "2", "33", "1;31", "1;32"


def show(document: Document) -> None:
    coloured = sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"
    paragraphs = [
        "\n".join(
            f"\x1b[{style}m{printable(text)}\x1b[0m" if coloured and style else printable(text)
            for text, style in lines
            if text
        )
        for lines in _paragraphs(document)
    ]
    print("\n\n".join(filter(None, paragraphs)))


def _paragraphs(document: Document) -> Iterator[list[tuple[str, str]]]:
    """Lines, each with its style."""
    yield [(document.alarm or "", _RED)]
    yield [(line, "") for line in document.subject]
    yield [(text, "" if number else _GREEN) for number, text in enumerate(document.findings)]
    for section in document.sections:
        for rows, more in section.shown(brief=True):
            header, *lines = _table(rows)
            yield [(header, _BOLD), *((line, "") for line in (*lines, more))]
        yield [(remark, "") for remark in section.remarks if section.brief_rows]
    yield [*((note, _YELLOW) for note in document.notes), *((t, _DIM) for t in document.basis)]


def _table(rows: Rows) -> list[str]:
    """Figures go to the right."""
    columns: list[list[str]] = []
    for column in zip(*rows, strict=True):
        cells = [(c, len(c) if c.isascii() else cell_len(c)) for c in map(printable, column)]
        most = max(width for _, width in cells)
        pad = str.rjust if columns and column[0] else str.ljust
        columns.append([pad(cell, most - width + len(cell)) for cell, width in cells])
    return ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
