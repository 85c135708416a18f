"""Columns as Parquet and CSV."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
lazy import pandas as pd

from kvsim.errors import InputError
from kvsim.results.columns import Columns

_TEXT_COLUMNS = ("session", "workspace", "model", "error")
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


def to_arrow(columns: Columns) -> pa.Table:
    """A column's name gives its type, even where every value is None."""

    def kind(name: str) -> pa.DataType | None:
        if name.endswith("_s"):
            return pa.float64()
        return pa.string() if name in _TEXT_COLUMNS else None

    return pa.table({name: pa.array(values, kind(name)) for name, values in columns.items()})


def to_frame(parts: Iterable[Columns]) -> pd.DataFrame:
    return pa.concat_tables(map(to_arrow, parts)).to_pandas()


def to_parquet(parts: Iterable[Columns]) -> bytes:
    sink, tables = pa.BufferOutputStream(), map(to_arrow, parts)
    first = next(tables)
    with pq.ParquetWriter(sink, first.schema, use_dictionary=False, write_statistics=False) as file:
        for table in chain([first], tables):
            file.write_table(table)
    return bytes(sink.getvalue())


def read_parquet(path: Path) -> pa.Table:
    try:
        return pq.read_table(path)
    except OSError, ValueError:
        raise InputError(f"{path} cannot be read; delete it, and run its command again") from None


def write_csv(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        for number, frame in enumerate(frames):
            frame = frame.rename(columns=_inert)
            for name in frame.select_dtypes(exclude=["number", "bool"]):
                frame[name] = frame[name].map(_inert)
            frame.to_csv(file, index=False, header=not number, lineterminator="\r\n")


def _inert(value: object) -> object:
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
