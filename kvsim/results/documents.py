"""Results that are one JSON file in a folder: an audit's, or a plan's."""

import os
from pathlib import Path
from typing import Any

import msgspec

from kvsim.errors import InputError
from kvsim.results.writable import check_writable
from kvsim.schema_errors import read_versioned_json
lazy from kvsim.results.files import write_bytes

FORMAT_VERSION = 1
MOST_MB = 1000  # of any JSON file of results
_OTHER_RESULTS = ("kvsim.json", "audit.json", "plan.json")

type Folder = str | os.PathLike[str]


def check_out(folder: Folder, overwrite: bool, *names: str) -> None:
    check_writable(folder)
    if not overwrite and any(
        Path(folder, name).expanduser().exists() for name in (*names, *_OTHER_RESULTS)
    ):
        raise InputError(f"{folder} holds results; choose another --out, or add --overwrite")


def save_document(folder: Folder, name: str, summary: dict[str, Any]) -> None:
    """Other results in the folder go, but only once these are written."""
    path = Path(folder, name).expanduser()
    replaced = [other for other in _OTHER_RESULTS if os.path.exists(path.with_name(other))]
    data = msgspec.json.encode({f"kvsim_{path.stem}": FORMAT_VERSION, **summary})
    write_bytes(path, msgspec.json.format(data))
    for stale in {*replaced, "report.html"} - {name} if replaced else ():
        path.with_name(stale).unlink(missing_ok=True)


def load_document(folder: Folder, name: str) -> dict[str, Any]:
    path = Path(folder, name).expanduser()
    key, fix = f"kvsim_{path.stem}", "give a folder that `--out` made"
    try:
        summary = read_versioned_json(str(path), dict, fix, key, FORMAT_VERSION, MOST_MB)
    except ValueError as error:
        raise InputError(str(error)) from None
    del summary[key]
    return summary
