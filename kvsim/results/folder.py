"""A folder of results. docs/results.md gives the format."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from kvsim.errors import InputError
from kvsim.results.documents import MOST_MB
from kvsim.results.files import to_parquet, write_bytes
from kvsim.results.identity import Point, code_hash
from kvsim.results.points import point_columns
from kvsim.results.writable import check_writable
from kvsim.schema_errors import read_json, read_versioned_json
from kvsim.version import __version__

FORMAT_VERSION = 1
TABLES = ("requests", "steps")

_MANIFEST = "kvsim.json"
_EXPORTS = (
    "points.parquet",
    "points.csv",
    "requests.csv",
    "steps.csv",
    "report.html",
    "audit.json",
    "plan.json",
)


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
        self.path = Path(path).expanduser()

    def manifest(self) -> Manifest:
        path = str(self.path / _MANIFEST)
        fix = "give a folder that `--out` made"
        try:
            return read_versioned_json(
                path, Manifest, fix, "kvsim_results", FORMAT_VERSION, MOST_MB
            )
        except ValueError as error:
            raise InputError(str(error)) from None

    def check(self, new: Manifest) -> None:
        """Refuse to go on if that would lose a result, or someone else's file."""
        way_out = "Choose another --out, or add --overwrite to replace them"
        if not (self.path / _MANIFEST).exists():
            if taken := [name for name in _EXPORTS if (self.path / name).exists()]:
                raise InputError(f"{self.path} has files named {', '.join(taken)}. {way_out}")
            return
        old, keys = self.manifest(), {point.key for point in new.points}
        for point in old.points:
            if point.key not in keys and self.is_done(point):
                change = _change(point, old, new)
                raise InputError(f"{self.path} holds results from {change}. {way_out}")

    def begin(self, new: Manifest, overwrite: bool) -> None:
        """Keep the points that `new` has too, or none if told to `overwrite`."""
        check_writable(self.path)
        if not overwrite:
            self.check(new)
        kept = set() if overwrite else {point.key for point in new.points}
        try:
            for path in self.path.glob(f"points/{'[0-9a-f]' * 16}.json"):
                if path.stem not in kept:
                    for file in (path, *(path.with_suffix(f".{name}.parquet") for name in TABLES)):
                        file.unlink(missing_ok=True)
            if overwrite or not all(map(self.is_done, new.points)):
                for name in _EXPORTS:
                    (self.path / name).unlink(missing_ok=True)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}; choose another --out") from None
        write_bytes(self.path / _MANIFEST, msgspec.json.format(msgspec.json.encode(new)))

    def save(self, point: Point, outcome: Outcome) -> None:
        for name, data in outcome.tables.items():
            write_bytes(self.table_path(point, name), data)
        write_bytes(self._summary_path(point), msgspec.json.encode(outcome.summary))

    def finish(self, manifest: Manifest) -> None:
        summaries = [self.summary(point) for point in manifest.points]
        columns = point_columns(manifest.points, summaries, FORMAT_VERSION)
        write_bytes(self.path / "points.parquet", to_parquet([columns]))

    def summary(self, point: Point) -> dict[str, Any]:
        try:
            return read_json(str(self._summary_path(point)), dict, "")
        except ValueError:
            return {"error": "not run yet"}

    def is_done(self, point: Point) -> bool:
        whole = all(self.table_path(point, name).exists() for name in TABLES)
        return whole and "error" not in self.summary(point)

    def table_path(self, point: Point, name: str) -> Path:
        return self._summary_path(point).with_suffix(f".{name}.parquet")

    def _summary_path(self, point: Point) -> Path:
        return self.path / "points" / f"{point.key}.json"


def _change(lost: Point, old: Manifest, new: Manifest) -> str:
    if old.code_hash != new.code_hash:
        return f"another kvsim version ({old.kvsim_version}, code {old.code_hash})"
    if lost.trace_hash not in {point.trace_hash for point in new.points}:
        return f"another trace, or from {lost.config['trace']['source']} before it changed"
    changes = min((_differences(lost.config, p.config) for p in new.points), key=len)
    return f"another config ({', '.join(changes[:3]) or 'a file that it names has changed'})"


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            difference
            for name in old | new
            for difference in _differences(old.get(name), new.get(name), f"{key}.{name}")
        ]
    return [] if old == new else [f"{key[1:]} was {old}"]
