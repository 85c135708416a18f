"""What `kvsim.audit` returns, and how it is saved."""

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from kvsim.audits.summary import Audited, miss_row
from kvsim.results.columns import Columns
from kvsim.results.documents import load_document, save_document
from kvsim.results.shown import Shown
lazy from kvsim.output import Place, as_path, writing
lazy from kvsim.results.files import read_parquet, to_arrow, to_parquet, write_csv

SUMMARY_NAME = "audit.json"
TABLES = ("requests", "misses")


class Audit(Shown):
    """`summary` is what `kvsim audit --json` prints. `source` is a fresh audit, or a saved one."""

    def __init__(self, summary: dict[str, Any], source: Sequence[Audited] | Path) -> None:
        self.summary = summary
        self._source = source

    def __repr__(self) -> str:
        return "<kvsim.Audit: {requests:,} requests, hit rate {hit_rate:.2%}>".format(
            **self.summary
        )

    @cached_property
    def requests(self) -> pd.DataFrame:
        """A row for each request: its counters, its cost, and what the replay read and wrote."""
        return self._frame("requests")

    @cached_property
    def misses(self) -> pd.DataFrame:
        """A row for each cause in each request, leaving out new tokens."""
        return self._frame("misses")

    def save(self, folder: Place) -> None:
        tables = {f"{name}.parquet": to_parquet([self._columns(name)]) for name in TABLES}
        save_document(folder, SUMMARY_NAME, self.summary, tables)

    def to_csv(self, folder: Place) -> None:
        with writing(folder, [f"{name}.csv" for name in TABLES]) as output:
            for name in TABLES:
                output.write(f"{name}.csv", partial(write_csv, [getattr(self, name)]))

    def _frame(self, name: str) -> pd.DataFrame:
        if isinstance(self._source, Path):
            return read_parquet(self._source / f"{name}.parquet").to_pandas()
        return to_arrow(self._columns(name)).to_pandas()

    def _columns(self, name: str) -> Columns:
        if isinstance(self._source, Path):
            return dict(read_parquet(self._source / f"{name}.parquet").to_pydict())
        tables = [
            _miss_columns(p) if name == "misses" else _request_columns(p) for p in self._source
        ]
        return {key: [value for table in tables for value in table[key]] for key in tables[0]}


def load_audit(folder: Place) -> Audit:
    return Audit(load_document(folder, SUMMARY_NAME), as_path(folder))


def _request_columns(part: Audited) -> Columns:
    calls, none = part.log.calls, [None] * len(part.log.calls)
    usage: Any = part.usage
    replayed: Any = part.replayed
    return {
        **{
            key: [getattr(c, key) for c in calls]
            for key in ("file", "line", "start_s", "session", "model", "subagent")
        },
        **{name: column.tolist() for name, column in usage.named().items()},
        "cost_usd": np.where(part.bill.priced, part.bill.rates.cost(usage), np.nan).tolist(),
        "simulated_read_tokens": replayed.read.tolist() if replayed else none,
        "simulated_write_tokens": (replayed.written + replayed.written_1h).tolist()
        if replayed
        else none,
    }


def _miss_columns(part: Audited) -> Columns:
    rows = [miss_row(miss, part.log.calls[miss.call], part.bill) for miss in part.misses]
    keys = ("cause", "tokens", "cost_usd", "detail", "session", "time", "model", "place")
    return {key: [row[key] for row in rows] for key in keys}
