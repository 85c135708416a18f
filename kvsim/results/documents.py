"""Results that are one JSON file in a folder: an audit's, or a plan's."""

import os
from pathlib import Path
from typing import Any

import msgspec

from kvsim.errors import InputError
from kvsim.schema_errors import read_json

FORMAT_VERSION = 1
_OTHER_RESULTS = ("kvsim.json", "audit.json", "plan.json")

Folder = str | os.PathLike[str]


def check_out(folder: Folder, *names: str) -> None:
    if any(Path(folder, name).expanduser().exists() for name in (*names, *_OTHER_RESULTS)):
        raise InputError(f"{folder} holds results; choose another --out, or add --overwrite")


def save_document(folder: Folder, name: str, summary: dict[str, Any]) -> None:
    from kvsim.results.files import write_bytes

    data = msgspec.json.encode({f"kvsim_{Path(name).stem}": FORMAT_VERSION, **summary})
    for other in _OTHER_RESULTS:  # the caller has been told to replace them
        if (path := Path(folder, other).expanduser()).exists():
            path.unlink()
            path.with_name("report.html").unlink(missing_ok=True)
    write_bytes(Path(folder, name).expanduser(), msgspec.json.format(data))


def load_document(folder: Folder, name: str) -> dict[str, Any]:
    path = Path(folder, name).expanduser()
    try:
        summary = read_json(str(path), dict, "give a folder that `--out` made")
    except ValueError as error:
        raise InputError(str(error)) from None
    if summary.pop(f"kvsim_{path.stem}", None) != FORMAT_VERSION:
        raise InputError(f"{path} has another format version; upgrade kvsim")
    return summary
