"""Reads YAML, and places any error in it."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from kvsim.errors import InputError

_MOST_CHARACTERS = 1_000_000
_MOST_VALUES = 200_000


def read_mapping(path: str) -> Mapping[str, Any]:
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            text = file.read(_MOST_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a YAML file") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; a trace goes after --trace") from None
    if path.lower().endswith(".jsonl"):
        raise InputError(f"{path}: this looks like a trace, not a config; put it after --trace")
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"{path}: too long for a config; a trace goes after --trace")
    data = parse_yaml(text, lambda line: f"{path}:{line}") or {}
    if not isinstance(data, Mapping):
        raise InputError(f"{path}:1: write one setting a line, such as `workers: 8`")
    return data


def parse_yaml(text: str, place: Callable[[int], str]) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    try:
        return _within_limit(YAML().load(text))
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{place(mark.line + 1 if mark else 1)}: not YAML: {problem}") from None


def _within_limit(data: Any) -> Any:
    """Aliases can make a few lines stand for billions of values, or for a loop."""
    values = [data]
    for value in values:
        if len(values) > _MOST_VALUES:
            raise ValueError(f"its aliases make over {_MOST_VALUES:,} values; write it plainly")
        values += (
            value.values()
            if isinstance(value, Mapping)
            else value
            if isinstance(value, list)
            else ()
        )
    return data
