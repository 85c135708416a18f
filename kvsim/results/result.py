"""What `kvsim.run` returns."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from kvsim.results import display
from kvsim.results.columns import Columns, request_columns, step_columns
from kvsim.sim.records import Records
from kvsim.sim.sampler import Sample
from kvsim.sim.setup import Setup

if TYPE_CHECKING:
    import pandas as pd

    from kvsim.results.folder import Outcome


class Result:
    """`summary` is what `kvsim run --json` prints. The tables include the warm-up."""

    def __init__(
        self,
        summary: dict[str, Any],
        records: Records,
        times_s: Columns,
        samples: Sequence[Sample],
        setup: Setup,
    ) -> None:
        self.summary = summary
        self._records = records
        self._times_s = times_s
        self._samples = samples
        self._setup = setup

    def __repr__(self) -> str:
        summary = self.summary
        return (
            f"<kvsim.Result: {summary['requests']:,} requests, hit rate {summary['hit_rate']:.2%}>"
        )

    def _repr_html_(self) -> str:
        return display.run_html(self.summary)

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self.summary)).decode()

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A dict for each request, in order of arrival."""
        columns = self._columns["requests"]
        values = [c if isinstance(c, list) else c.tolist() for c in columns.values()]
        return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]

    @cached_property
    def requests(self) -> "pd.DataFrame":
        return self._frame("requests")

    @cached_property
    def steps(self) -> "pd.DataFrame":
        return self._frame("steps")

    def outcome(self) -> "Outcome":
        """The result in the form in which it is saved."""
        from kvsim.results.files import to_parquet
        from kvsim.results.folder import Outcome

        return Outcome(self.summary, {name: to_parquet(c) for name, c in self._columns.items()})

    @cached_property
    def _columns(self) -> dict[str, Columns]:
        requests = request_columns(self._records, self._times_s, self._setup)
        return {"requests": requests, "steps": step_columns(requests, self._samples, self._setup)}

    def _frame(self, name: str) -> "pd.DataFrame":
        from kvsim.results.files import to_arrow

        return to_arrow(self._columns[name]).to_pandas()
