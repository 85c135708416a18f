"""What makes two runs the same: the config, the trace's bytes, and kvsim's code."""

import marshal
import os
from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any

import msgspec

from kvsim.config.loading import as_builtins
from kvsim.config.schema import Config
from kvsim.config.values import Plugin
from kvsim.errors import InputError
from kvsim.traces.files import list_files
from kvsim.traces.workloads import GENERATED

type Label = str | int | float | None


class Point(msgspec.Struct):
    """One set-up in a folder of results. `key` names its files."""

    key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]
    labels: dict[str, Label]  # its value on each axis of a sweep
    trace_hash: str
    config: dict[str, Any]


@cache
def code_hash() -> str:
    """Of everything that can change a result, so that an edited kvsim counts as another version."""
    root, digest = Path(__file__).parents[1], sha256()
    for path in sorted([*root.rglob("*.py"), *root.rglob("*.toml")]):
        if path.relative_to(root).parts[0] not in ("cli", "views"):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def trace_hash(config: Config) -> str:
    """The SHA-256 of the file, of a folder's files' hashes, or of a workload's settings."""
    if config.trace.source in GENERATED:
        return sha256(msgspec.json.encode([config.trace, config.seed], enc_hook=str)).hexdigest()
    path = os.path.expanduser(config.trace.source)
    if os.path.isdir(path):
        digests = [_file_hash(name) for name in list_files([path]).files]
        return sha256("".join(digests).encode()).hexdigest()
    return _file_hash(path)


def _file_hash(path: str) -> str:
    if not os.path.isfile(path):
        raise InputError(f"{path}: saved results name their trace by its hash; make it a file")
    with open(path, "rb") as file:
        return file_digest(file, "sha256").hexdigest()


def identify(config: Config, labels: dict[str, Label], trace_hash: str) -> Point:
    data = as_builtins(config)
    # Files count by what they hold, so a sweep resumes from any working folder.
    content = data | {
        "trace": data["trace"] | {"source": trace_hash},
        "model": msgspec.structs.replace(config.model.model, source=""),
        "router": data["router"] | {"name": _plugin(config.router.name)},
        "eviction": data["eviction"] | {"name": _plugin(config.eviction.name)},
        "tiers": {name: t and t | {"calibration": None} for name, t in data["tiers"].items()},
        "gpu": config.gpu.calibration or config.gpu.gpu,
    }
    key = sha256(msgspec.json.encode([content, code_hash()])).hexdigest()[:16]
    return Point(key, labels, trace_hash, data)


def _plugin(plugin: Plugin) -> list[Any]:
    """A class in a notebook or in the running script has no module's source, only its methods."""
    if plugin.text.startswith("__main__:"):
        members = [*vars(parent).values() for parent in plugin.own_class().__mro__]
        codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
        return [marshal.dumps(codes, 2)]
    return [plugin.code, plugin.modules, plugin.text.rpartition(":")[2]]
