"""Tables and text for the terminal. Markup is off, so that names stay text."""

from collections.abc import Iterable, Iterator

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from kvsim.errors import printable


def show(parts: Iterable[RenderableType]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(part)


def new_table(first: str, *others: str) -> Table:
    table = Table(first, box=None, pad_edge=False)
    for header in others:
        table.add_column(header, justify="right")
    return table


def warnings(notes: Iterable[str]) -> Iterator[Text]:
    for note in notes:
        yield Text(printable(note), "bold red" if note.startswith("Overloaded") else "yellow")
