"""What `kvsim.run` returns."""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import msgspec
lazy import pandas as pd

from kvsim.results.columns import Columns
from kvsim.results.shown import Shown
lazy from kvsim.results.files import to_frame, to_parquet
lazy from kvsim.results.folder import TABLES, Outcome


class Run(Shown):
    """`summary` is what `kvsim run --json` prints. The tables include the warm-up."""

    def __init__(self, summary: dict[str, Any], read: Callable[[str], pd.DataFrame]) -> None:
        self.summary = summary
        self._read = read

    def __repr__(self) -> str:
        figures = "{requests:,} requests, hit rate {hit_rate:.2%}".format(**self.summary)
        return f"<kvsim.{type(self).__name__}: {figures}>"

    @cached_property
    def requests(self) -> pd.DataFrame:
        return self._read("requests")

    @cached_property
    def steps(self) -> pd.DataFrame:
        return self._read("steps")


class Result(Run):
    """A run that has just ended. `parts` gives a table's columns, a part at a time."""

    def __init__(self, summary: dict[str, Any], parts: Callable[[str], Iterable[Columns]]) -> None:
        super().__init__(summary, partial(_frame, parts))
        self._parts = parts

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self.summary)).decode()

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A dict for each request, in order of arrival."""
        rows = []
        for part in self._parts("requests"):
            values = [c if isinstance(c, list) else c.tolist() for c in part.values()]
            rows += [dict(zip(part, row, strict=True)) for row in zip(*values, strict=True)]
        return rows

    def outcome(self) -> Outcome:
        """The result in the form in which it is saved."""
        return Outcome(self.summary, {name: to_parquet(self._parts(name)) for name in TABLES})


def _frame(parts: Callable[[str], Iterable[Columns]], table: str) -> pd.DataFrame:
    return to_frame(parts(table))
