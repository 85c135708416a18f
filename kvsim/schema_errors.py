"""Turns msgspec's validation errors into messages that name the key and the fix."""

import os
import re
from functools import cache
from stat import S_ISREG
from typing import Any

import msgspec
lazy from msgspec import inspect

from kvsim.errors import suggest

_MOST_MB = 20
_type_info = cache(lambda schema: inspect.type_info(schema))
_WORDS = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "object": "keys with values",
    "array": "a list",
}


def explain(error: msgspec.ValidationError, schema: Any, prefix: str = "") -> str:
    """`prefix` is the dotted key at which the value sits."""
    fault, _, where = str(error).partition(" - at ")
    place = (prefix + where.rpartition("`$")[2].rstrip("`")).lstrip(".")
    node = _node_at(_type_info(schema), re.findall(r"\.(\w+)", where))
    within = f"{place}." if place else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", fault, re.DOTALL):
        fields = _field_names(node)
        # A key of a section, given without its section.
        fields += [
            f"{name}.{unknown[1]}"
            for name in fields
            if unknown[1] in _field_names(_node_at(node, [name]))
        ]
        return f"unknown key {within + unknown[1]!r}; {suggest(unknown[1], fields)}"
    if missing := re.fullmatch(r"Object missing required field `(.*)`", fault):
        return f"{within}{missing[1]} is missing; add it"
    if invalid := re.fullmatch(r"Invalid enum value '?(.*?)'?", fault, re.DOTALL):
        choices = [value for part in _parts(node) for value in getattr(part, "values", ())]
        fault = f"unknown value {invalid[1]!r}; {suggest(invalid[1], choices)}"
    else:
        fault = re.sub(r"`([\w |]+)`", _in_words, fault).replace("Expected", "expected")
    return f"{place}: {fault}" if place else fault


def read_json[T](path: str, schema: type[T], fix: str, most_mb: int = _MOST_MB) -> T:
    """A file of one JSON value. Raises ValueError with the fault, and then `fix`."""
    try:
        if not S_ISREG((status := os.stat(path)).st_mode) or status.st_size > most_mb * 1e6:
            raise ValueError(f"{path}: not a file of at most {most_mb:,} MB; {fix}")
        with open(path, encoding="utf-8-sig") as file:
            data = msgspec.json.decode(file.read())
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}; {fix}") from None
    except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        raise ValueError(f"{path}: not JSON; {fix}") from None
    return convert_json(data, schema, path, fix)


def convert_json[T](data: Any, schema: type[T], path: str, fix: str) -> T:
    """Check what `read_json` read against a stricter schema."""
    try:
        return msgspec.convert(data, schema)
    except msgspec.ValidationError as error:
        raise ValueError(f"{path}: {explain(error, schema)}; {fix}") from None


def read_versioned_json[T](
    path: str, schema: type[T], fix: str, key: str, newest: int, most_mb: int = _MOST_MB
) -> T:
    """As `read_json`, but first refuses a format version, under `key`, later than `newest`."""
    data = read_json(path, dict, fix, most_mb)
    if not isinstance(version := data.get(key), int):
        raise ValueError(f"{path}: its format version, {key}, is missing; {fix}")
    if version > newest:
        raise ValueError(f"{path} has format version {version}; upgrade kvsim to read it")
    return convert_json(data, schema, path, fix)


def _field_names(node: inspect.Type) -> list[str]:
    return [field.encode_name for field in getattr(node, "fields", ())]


def _in_words(types: re.Match[str]) -> str:
    return " or ".join(_WORDS.get(name, name) for name in types[1].split(" | "))


def _parts(node: inspect.Type) -> list[inspect.Type]:
    """The types that a value may have, looking through unions and lists."""
    if isinstance(node, inspect.UnionType):
        return [part for member in node.types for part in _parts(member)]
    return _parts(node.item_type) if isinstance(node, inspect.CollectionType) else [node]


def _node_at(node: inspect.Type, keys: list[str]) -> inspect.Type:
    structs = [part for part in _parts(node) if isinstance(part, inspect.StructType)]
    if not structs:
        return node
    if not keys:
        return structs[0]
    fields = {field.encode_name: field.type for field in structs[0].fields}
    return _node_at(fields.get(keys[0], inspect.AnyType()), keys[1:])
