"""What `kvsim.run` returns."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import msgspec
lazy import pandas as pd

from kvsim.results.columns import Columns, request_columns, step_columns
from kvsim.results.shown import Shown
from kvsim.results.times import Times
from kvsim.sim.records import Records
from kvsim.sim.sampler import Sample
from kvsim.sim.setup import Setup
lazy from kvsim.results.files import to_frame, to_parquet
lazy from kvsim.results.folder import TABLES, Outcome


class Result(Shown):
    """`summary` is what `kvsim run --json` prints. The tables include the warm-up."""

    def __init__(
        self,
        summary: dict[str, Any],
        records: Records,
        times: Mapping[str, Times],
        samples: Sequence[Sample],
        setup: Setup,
    ) -> None:
        self.summary = summary
        self._records = records
        self._times = times
        self._samples = samples
        self._setup = setup

    def __repr__(self) -> str:
        return "<kvsim.Result: {requests:,} requests, hit rate {hit_rate:.2%}>".format(
            **self.summary
        )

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

    @cached_property
    def requests(self) -> pd.DataFrame:
        return self._frame("requests")

    @cached_property
    def steps(self) -> pd.DataFrame:
        return self._frame("steps")

    def outcome(self) -> Outcome:
        """The result in the form in which it is saved."""
        return Outcome(self.summary, {name: to_parquet(self._parts(name)) for name in TABLES})

    def _parts(self, table: str) -> Iterable[Columns]:
        if table == "steps":
            return [step_columns(self._records, self._samples, self._setup)]
        return request_columns(self._records, self._times, self._setup)

    def _frame(self, table: str) -> pd.DataFrame:
        return to_frame(self._parts(table))
