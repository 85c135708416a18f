"""Finds a usage CSV's header, which column holds what, and the count in a cell."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import combinations, islice
from unicodedata import normalize

from msgspec import Struct

from kvsim.traces.reader import Options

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
# A header about tokens with one of these words is of a limit, a rate, a price, a time or a name.
_NO_COUNT = re.compile(
    r"\b(per|rate|ratio|percent|pct|max|limit|budget|cost|price|usd|first|time|latency|ttl|s|ms|sec"
    r"|seconds|speed|throughput|id|ids|key|api|auth|access)\b"
)


class Header(Struct, frozen=True):
    line: int
    separator: str
    cells: list[str]
    columns: dict[str, int]  # by field

    def doubtful(self, options: Options) -> list[int]:
        """The unused columns whose headers speak of tokens, or of a cache that no other covers."""
        for field in sorted(options.columns.keys() - self.columns.keys()):
            raise ValueError(f"no column {options.columns[field]!r}; correct csv.columns.{field}")
        about = "token" if self.columns.keys() & CACHED else "token|cach"
        ignored = set(map(bare, options.ignore))
        words = (re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", cell).lower() for cell in self.cells)
        return [
            index
            for index, text in enumerate(words)
            if re.search(about, text) and not _NO_COUNT.search(text)
            if index not in self.columns.values() and bare(self.cells[index]) not in ignored
        ]

    def check_unused(self, cells: dict[int, list[str]], used: Sequence[Sequence[int]]) -> None:
        """Raises ValueError for columns of token counts that the `used` ones do not account for."""
        counts = {}
        for index, column in cells.items():
            with suppress(ValueError):
                counts[self.cells[index]] = [read_count(cell) or 0 for cell in column]
        known = " ".join(_HEADERS.values()).split()
        sums = [name for name in counts if "total" in bare(name) or bare(name) in known]
        sums = [name for name in sums if _is_sum(counts[name], used)]
        if "total" in map(bare, sums):  # which shows that the output includes any reasoning
            sums += [name for name in counts if "reasoning" in bare(name)]
        # A column of 0 and 1 says whether, not how many.
        if unused := [
            n for n, values in counts.items() if max(values, default=0) > 1 and n not in sums
        ]:
            raise ValueError(
                f"the token counts in {', '.join(map(repr, unused))} would be left out. Name each "
                "as csv.columns.read, csv.columns.written or csv.columns.output, or list those "
                "that other columns include already, as in csv.ignore='[A, B]'"
            )


def _is_sum(column: Sequence[int], rows: Sequence[Sequence[int]]) -> bool:
    """Whether it is the sum of the same cells in every row."""
    places = range(len(rows[0]) if rows else 0)
    return any(
        all(total == sum(row[p] for p in some) for total, row in zip(column, rows, strict=True))
        for size in places
        for some in combinations(places, size + 1)
    )


def find_header(lines: Iterator[str], options: Options) -> Header | None:
    """Takes lines up to the header's, and no more."""
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in ",;\t|":
            cells = next(csv.reader([line[:9999]], delimiter=separator), [])
            found = list(map(bare, cells))
            found += [bare(re.sub(r"(?i)[\W_]+(s|ms|us|ns)\W*$", "", cell)) for cell in cells]
            columns: dict[str, int] = {}
            for field, usual in _HEADERS.items():
                given = options.columns.get(field)
                for name in [bare(given)] if given else usual.split():
                    # Only a time may have a unit after its name.
                    if name in (found if field == "timestamp" else found[: len(cells)]):
                        columns.setdefault(field, found.index(name) % len(cells))
            if {"timestamp", "input"} <= columns.keys():
                return Header(number, separator, cells, columns)
    return None


@lru_cache(1024)
def bare(header: str) -> str:
    """A header in another script keeps its letters, and "tokens" alone stays a name."""
    lower = header.strip().lower()
    return re.sub(r"tokens?|^usage_(?=input|output)|[\W_]", "", lower) or lower


_GROUPED = re.compile(r"\d{1,3}([,.'_\s])\d{3}(\1\d{3})*")


def read_count(text: str) -> int | None:
    """Counts are whole, so a mark before three digits groups thousands. An empty cell is None."""
    if not text or (text.isdecimal() and len(text) <= 12):
        return int(text) if text else None
    text = text.strip()
    if text.lower() in ("", "-", "null", "none", "nan", "n/a", "na"):
        return None
    number = normalize("NFKC", text)
    if grouped := _GROUPED.fullmatch(whole := re.sub(r"[.,]0{1,2}$", "", number)):
        number = whole.replace(grouped[1], "")
    with suppress(ValueError):
        if 0 <= (count := float(number.replace(",", "."))) < 1e12 and count.is_integer():
            return int(count)
    raise ValueError(f"{text[:40]!r} is not a count of tokens")
