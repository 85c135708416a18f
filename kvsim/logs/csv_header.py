"""Finds a usage CSV's header, and which column holds what."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from msgspec import Struct

from kvsim.logs.call import Options

# Each field's usual headers, in lower case without punctuation or the word "tokens".
_HEADERS = {
    "timestamp": "timestamp time starttime createdat created datetime requesttime "
    "date day usagedateutc",
    "input": "uncachedinput inputnocache input prompt context",
    "output": "output completion generated",
    "read": "cachereadinput cacheread inputcacheread cachedinput inputcached cached cachedprompt",
    "written": "cachecreationinput cachecreation cachewrite cachewriteinput inputcachewrite",
    "written_5m": "ephemeral5minput cachecreationephemeral5minput cachewrite5m inputcachewrite5m",
    "written_1h": "ephemeral1hinput cachecreationephemeral1hinput cachewrite1h inputcachewrite1h",
    "model": "model modelname modelversion modelid",
    "session": "session sessionid conversation conversationid threadid",
    "workspace": "workspace workspaceid",
    "requests": "requests requestcount numrequests nummodelrequests",
}
CACHED = {"read", "written", "written_5m", "written_1h"}
_TITLE_LINES = 30


class Header(Struct, frozen=True):
    line: int
    separator: str
    cells: list[str]
    columns: dict[str, int]  # by field

    def check(self, options: Options) -> None:
        """Raises ValueError rather than leave out a column that matters."""
        for field in sorted(options.columns.keys() - self.columns.keys()):
            raise ValueError(f"no column {options.columns[field]!r}; correct csv.columns.{field}")
        used = {bare(self.cells[index]) for index in self.columns.values()}
        for cell in () if options.columns.keys() & CACHED else self.cells:
            if "cach" in cell.lower() and "token" in cell.lower() and bare(cell) not in used:
                raise ValueError(
                    f"what is the column {cell!r}? Set csv.columns.read or csv.columns.written"
                )


def find_header(lines: Iterator[str], options: Options) -> Header | None:
    """Takes lines up to the header's, and no more."""
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line[:9999]], delimiter=separator), [])
            found = list(map(bare, cells))
            columns: dict[str, int] = {}
            for field, usual in _HEADERS.items():
                given = options.columns.get(field)
                for name in [bare(given)] if given else usual.split():
                    if name in found:
                        columns.setdefault(field, found.index(name))
            if {"timestamp", "input"} <= columns.keys():
                return Header(number, separator, cells, columns)
    return None


@lru_cache(1024)
def bare(header: str) -> str:
    """A header in another script keeps its letters, and "tokens" alone stays a name."""
    lower = header.strip().lower()
    return re.sub(r"tokens?|^usage_(?=input|output)|[\W_]", "", lower) or lower
