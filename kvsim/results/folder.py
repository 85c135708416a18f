"""A folder of results. docs/results.md gives the format."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

import msgspec

from kvsim.errors import InputError
from kvsim.output import PAGE, SUMMARIES, Output, Place, as_path, writing
from kvsim.results.documents import MOST_MB
from kvsim.results.files import to_parquet
from kvsim.results.identity import Point, code_hash
from kvsim.results.points import point_columns
from kvsim.schema_errors import read_json, read_versioned_json
from kvsim.version import __version__

FORMAT_VERSION = 1
TABLES = ("requests", "steps")

_MANIFEST = "kvsim.json"
CSV_NAMES = [f"{name}.csv" for name in ("points", *TABLES)]
_POINTS = "points.parquet"


class Manifest(msgspec.Struct):
    kvsim_results: int
    kvsim_version: str
    code_hash: str
    axes: list[str]
    points: Annotated[list[Point], msgspec.Meta(min_length=1)]


class Outcome(msgspec.Struct):
    """What a point's run leaves: a summary and its tables as Parquet, or else an `error`."""

    summary: dict[str, Any]
    tables: dict[str, bytes] = {}


def new_manifest(axes: Sequence[str], points: Sequence[Point]) -> Manifest:
    return Manifest(FORMAT_VERSION, __version__, code_hash(), list(axes), list(points))


class ResultFolder:
    """A point's summary is written last, so a point that has one is complete."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = as_path(path)

    def manifest(self) -> Manifest:
        path = str(self.path / _MANIFEST)
        fix = "give a folder that `--out` made"
        try:
            return read_versioned_json(
                path, Manifest, fix, "kvsim_results", FORMAT_VERSION, MOST_MB
            )
        except ValueError as error:
            raise InputError(str(error)) from None

    def summary(self, point: Point) -> dict[str, Any]:
        try:
            return read_json(str(self.path / _file_names(point)[0]), dict, "")
        except ValueError:
            return {"error": "not run yet"}

    def is_done(self, point: Point) -> bool:
        whole = all(self.table_path(point, name).exists() for name in TABLES)
        return whole and "error" not in self.summary(point)

    def table_path(self, point: Point, name: str) -> Path:
        return self.path / _file_names(point)[1 + TABLES.index(name)]


class ResultWriter(ResultFolder):
    """Fills a folder with the points of `new`. It refuses at once if that would lose a result."""

    def __init__(self, output: Output, new: Manifest, overwrite: bool) -> None:
        super().__init__(output)
        output.protect({point.config["trace"]["source"] for point in new.points})
        self._output, self._new, self._overwrite = output, new, overwrite
        if not overwrite:
            self._check()
        for point in new.points:
            output.claim(_file_names(point) if overwrite or not self.is_done(point) else ())

    def begin(self) -> None:
        """Keep the points that are saved already, or none if told to overwrite."""
        points = self._new.points
        kept = {name for point in points for name in _file_names(point) if not self._overwrite}
        if kept and all(map(self.is_done, points)):
            kept |= {_POINTS, PAGE, *CSV_NAMES}
        self._output.remove_all_but(kept)
        self._output.write(_MANIFEST, msgspec.json.format(msgspec.json.encode(self._new)))

    def save(self, point: Point, outcome: Outcome) -> None:
        summary_name, *table_names = _file_names(point)
        for name, data in zip(table_names, outcome.tables.values(), strict=False):
            self._output.write(name, data)
        self._output.write(summary_name, msgspec.json.encode(outcome.summary))

    def finish(self) -> None:
        points = self._new.points
        columns = point_columns(points, list(map(self.summary, points)), FORMAT_VERSION)
        self._output.write(_POINTS, to_parquet([columns]))

    def _check(self) -> None:
        way_out = "Choose another --out, or add --overwrite to replace them"
        if not (self.path / _MANIFEST).exists():
            if self._output.holds_results():
                raise InputError(f"{self.path} holds results of another command. {way_out}")
            return
        old, keys = self.manifest(), {point.key for point in self._new.points}
        for point in old.points:
            if point.key not in keys and self.is_done(point):
                change = _change(point, old, self._new)
                raise InputError(f"{self.path} holds results from {change}. {way_out}")


def results_folder(folder: Place, save_csv: bool) -> AbstractContextManager[Output]:
    """Around the work whose results go there."""
    return writing(folder, [*SUMMARIES, _POINTS, *CSV_NAMES * save_csv])


def _file_names(point: Point) -> list[str]:
    """Its summary, and then its tables."""
    return [f"points/{point.key}.{end}" for end in ("json", *(f"{t}.parquet" for t in TABLES))]


def _change(lost: Point, old: Manifest, new: Manifest) -> str:
    if old.code_hash != new.code_hash:
        return f"another kvsim version ({old.kvsim_version}, code {old.code_hash})"
    if lost.trace_hash not in {point.trace_hash for point in new.points}:
        return f"another trace, or from {lost.config['trace']['source']} before it changed"
    changes = min((_differences(lost.config, p.config) for p in new.points), key=len)
    named = "a plug-in or another file that it names has changed"
    return f"another config ({', '.join(changes[:3]) or named})"


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            difference
            for name in old | new
            for difference in _differences(old.get(name), new.get(name), f"{key}.{name}")
        ]
    return [] if old == new else [f"{key[1:]} was {old}"]
