"""Results that are one JSON file in a folder, with any tables: an audit's, or a plan's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from kvsim.errors import InputError
from kvsim.schema_errors import read_versioned_json
lazy from kvsim.output import SUMMARIES, Content, Output, Place, as_path, writing

FORMAT_VERSION = 1
MOST_MB = 1000  # of any JSON file of results


@contextmanager
def document_folder(
    folder: Place | None, overwrite: bool, inputs: Sequence[str], names: Sequence[str] = ()
) -> Iterator[Output | None]:
    """Around the work whose result goes there. `names` are its files besides the summary."""
    if folder is None:
        yield None
        return
    with writing(folder, [*SUMMARIES, *names]) as output:
        output.protect(inputs)
        if output.holds_results() and not overwrite:
            raise InputError(f"{folder} holds results; choose another --out, or add --overwrite")
        yield output


def save_document(
    folder: Place, name: str, summary: dict[str, Any], tables: Mapping[str, Content]
) -> None:
    """Other results in the folder go, but only once these are written."""
    data = msgspec.json.encode({f"kvsim_{Path(name).stem}": FORMAT_VERSION, **summary})
    files = {**tables, name: msgspec.json.format(data)}
    with writing(folder, [*SUMMARIES, *files]) as output:
        for file, content in files.items():
            output.write(file, content)
        output.remove_all_but(files)


def load_document(folder: Place, name: str) -> dict[str, Any]:
    path = as_path(folder) / name
    key, fix = f"kvsim_{path.stem}", "give a folder that `--out` made"
    try:
        summary = read_versioned_json(str(path), dict, fix, key, FORMAT_VERSION, MOST_MB)
    except ValueError as error:
        raise InputError(str(error)) from None
    del summary[key]
    return summary
