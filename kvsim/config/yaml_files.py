"""Reads YAML, and places any error in it."""

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, repeat
from typing import Any

lazy from ruamel.yaml import YAML

from kvsim.errors import InputError

_MOST_CHARACTERS = 1_000_000
_DEEPEST = 20


def read_mapping(path: str) -> Mapping[str, Any]:
    if path.lower().removesuffix(".gz").endswith(".jsonl"):
        raise InputError(f"{path}: this looks like a trace, not a config; put it after --trace")
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            text = file.read(_MOST_CHARACTERS + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give the path of a YAML file") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    if len(text) > _MOST_CHARACTERS:
        raise InputError(
            f"{path}: over {_MOST_CHARACTERS:,} characters; a trace goes after --trace"
        )
    data = parse_yaml(text, lambda line: f"{path}:{line}") or {}
    if not isinstance(data, Mapping):
        raise InputError(f"{path}:1: write one setting a line, such as `workers: 8`")
    return data


def parse_yaml(text: str, place: Callable[[int], str]) -> Any:
    yaml = YAML()
    try:
        if (root := yaml.compose(text)) is None:
            return None
        if _is_small(root):
            _drop_empty(root)
            return yaml.constructor.construct_document(root)
    except RecursionError:
        pass
    except Exception as error:  # a bad tag or directive raises anything from KeyError on
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        if "\xa0" in text:
            problem += "; replace its non-breaking spaces with plain ones"
        raise InputError(f"{place(mark.line + 1 if mark else 1)}: not YAML: {problem}") from None
    raise InputError(
        f"{place(1)}: it nests over {_DEEPEST} deep, or its aliases make over "
        f"{_MOST_CHARACTERS:,} characters; write it plainly"
    )


def _is_small(root: Any) -> bool:
    """Aliases can make a few lines stand for billions of values, or for a loop."""
    stack, characters = [(root, 0)], 0
    while stack:
        node, depth = stack.pop()
        characters += len(node.value)
        if characters > _MOST_CHARACTERS or depth > _DEEPEST:
            return False
        stack += zip(_children(node), repeat(depth + 1))
    return True


def _drop_empty(node: Any) -> None:
    """A key with nothing after it changes nothing. Only a written `null` removes a tier."""
    if node.id == "mapping":
        node.value = [(k, v) for k, v in node.value if v.value or not v.tag.endswith(":null")]
    for child in _children(node):
        _drop_empty(child)


def _children(node: Any) -> Iterable[Any]:
    return chain(*node.value) if node.id == "mapping" else () if node.id == "scalar" else node.value
