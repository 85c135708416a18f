"""`kvsim.load`: saved results as pandas tables."""

import os
from collections.abc import Container, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
lazy import pandas as pd

from kvsim.errors import InputError, suggest
from kvsim.output import Place, writing
from kvsim.results.files import read_parquet, to_arrow, write_csv
from kvsim.results.folder import CSV_NAMES, TABLES, ResultFolder
from kvsim.results.points import point_columns
from kvsim.results.result import Run
from kvsim.results.shown import Shown

# Student's t for a 95% interval, by degrees of freedom. Past these, 1.96 + 2.6 / df is within 0.01.
_T_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179)


class Tables(Shown):
    """A run or a sweep. `requests` and `steps` join every point's, and are read on first use."""

    def __init__(self, folder: ResultFolder) -> None:
        self.folder = folder
        self.manifest = folder.manifest()
        self.axes = self.manifest.axes
        self.summaries: list[dict[str, Any]] = [folder.summary(p) for p in self.manifest.points]
        try:
            self.columns = point_columns(
                self.manifest.points, self.summaries, self.manifest.kvsim_results
            )
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(
                f"{folder.path}: its JSON is not as kvsim wrote it ({error!r}); run its command "
                "again with another --out"
            ) from None

    def __repr__(self) -> str:
        return f"<kvsim.Tables: {len(self.summaries):,} points in {self.folder.path}>"

    @cached_property
    def points(self) -> pd.DataFrame:
        return to_arrow(self.columns).to_pandas()

    @cached_property
    def requests(self) -> pd.DataFrame:
        return self._joined("requests")

    @cached_property
    def steps(self) -> pd.DataFrame:
        return self._joined("steps")

    def point(self, number: int) -> Run:
        if not 0 <= number < len(self.summaries):
            raise InputError(f"no point {number}; choose from 0 to {len(self.summaries) - 1}")
        summary, point = self.summaries[number], self.manifest.points[number]
        if "error" in summary:
            raise InputError(f"point {number} has no result: {summary['error']}")
        return Run(
            summary, lambda name: read_parquet(self.folder.table_path(point, name)).to_pandas()
        )

    def intervals(self, metric: str = "hit_rate") -> pd.DataFrame:
        """For each set-up, the `mean` over its seeds and a 95% confidence interval of it."""
        if metric not in self.columns:
            raise InputError(f"no column {metric!r}; {suggest(metric, self.columns)}")
        axes = [axis for axis in self.axes if axis != "seed"]
        if any(isinstance(value, str) for value in self.columns[metric]):
            raise InputError(f"{metric!r} is text; choose a column of numbers, such as 'hit_rate'")
        points = self.points.astype({metric: float})
        groups = points.groupby(axes or (lambda _: 0), sort=False)[metric]
        table = groups.agg(mean="mean", seeds="count").reset_index(drop=not axes)
        margins = groups.sem().to_numpy() * [_t_95(seeds - 1) for seeds in table["seeds"]]
        return table.assign(low=table["mean"] - margins, high=table["mean"] + margins)

    def to_csv(self) -> None:
        """Write points.csv, requests.csv and steps.csv in the folder."""
        self.write_csv(self.folder.path)

    def write_csv(self, folder: Place) -> None:
        tables = ([self.points], *map(self._frames, TABLES))
        with writing(folder, CSV_NAMES) as output:
            for name, frames in zip(CSV_NAMES, tables, strict=True):
                output.write(name, partial(write_csv, frames))

    def _joined(self, name: str) -> pd.DataFrame:
        return pd.concat(list(self._frames(name)) or [pd.DataFrame()], ignore_index=True)

    def _frames(self, name: str) -> Iterator[pd.DataFrame]:
        """Each point's table, with its labels first, and zeros for a tier that it lacks."""
        done = [n for n, summary in enumerate(self.summaries) if "error" not in summary]
        paths = [self.folder.table_path(self.manifest.points[n], name) for n in done]
        names = dict.fromkeys(n for path in paths for n in _column_names(path))
        for number in done:
            frame = getattr(self.point(number), name).reindex(columns=list(names), fill_value=0)
            for axis in reversed(["point", *self.axes]):
                frame.insert(0, _free(axis, names), self.columns[axis][number])
            yield frame


def load(path: str | os.PathLike[str]) -> Tables:
    """The results in a folder that `--out` made, even while a sweep is still filling it."""
    return Tables(ResultFolder(path))


def _column_names(path: Path) -> list[str]:
    try:
        return list(pq.read_schema(path).names)
    except OSError, ValueError:
        return []  # `read_parquet` says what is wrong


def _free(axis: str, names: Container[str]) -> str:
    return f"config.{axis}" if axis in names else axis


def _t_95(degrees: int) -> float:
    if degrees < 1:
        return float("nan")
    return _T_95[degrees - 1] if degrees <= len(_T_95) else 1.96 + 2.6 / degrees
