"""Tables and text for the terminal. Markup is off, so that names stay text."""

from collections.abc import Iterable, Iterator

from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from kvsim.errors import printable
from kvsim.results.display import Rows


def show(parts: Iterable[RenderableType]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(part)


def rows_table(rows: Rows) -> Table:
    """Figures go to the right. A column without a header is a remark."""
    first, *others = map(printable, rows[0])
    table = Table(box=None, pad_edge=False)
    table.add_column(first, overflow="fold")
    for header in others:
        side: JustifyMethod = "right" if header else "left"
        table.add_column(header, justify=side, style="" if header else "dim", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    return table


def warnings(notes: Iterable[str]) -> Iterator[Text]:
    for note in notes:
        yield Text(printable(note), "bold red" if note.startswith("Overloaded") else "yellow")
