"""Reads the `sweep` section: each key is an axis, and the points are all their combinations."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, islice, takewhile
from typing import Any

from msgspec import Struct

from kvsim.config.loading import Setting, checked_settings
from kvsim.config.schema import Config
from kvsim.errors import InputError
from kvsim.results.identity import Label
from kvsim.units import split_quantities

MOST_POINTS = 10_000
_RANGE = "write a range as {from: 1, to: 8} with one of step, factor and points"


class Choice(Struct, frozen=True):
    labels: dict[str, Label]
    settings: list[Setting]


class Axis(Struct, frozen=True):
    name: str
    choices: list[Choice]


def read_axis(setting: Setting) -> Axis:
    keys, given, place = setting
    name = ".".join(keys[1:])
    try:
        values = _values(given) if name else []
    except ValueError as error:
        raise InputError(f"{place}sweep.{name}: {error}") from None
    if not values:
        raise InputError(f"{place}{'.'.join(keys)}: list the values of a key, as `workers: [4, 8]`")
    together = keys[1] not in Config.__struct_fields__ and all(
        isinstance(v, Mapping) for v in values
    )
    choices = []
    for value in values:
        changes = value if together else {name: value}
        settings = checked_settings(changes, place)
        labels = {name: _label(value)} | {key: _label(v) for key, v in changes.items()}
        choices.append(Choice(labels, settings))
    return Axis(name, choices)


def _values(given: Any) -> Sequence[Any]:
    """At most one more than a sweep may have."""
    if isinstance(given, Mapping):
        given = _range(given) if given else []
    elif isinstance(given, str):
        # Commas separate values, but not the thousands in `460,800 tokens`.
        parts = (part.strip() for part in re.split(r",(?!\d{3}(?:,\d{3})* *tokens)", given))
        given = [None if part == "null" else part for part in parts]
    return list(islice(given, MOST_POINTS + 1)) if isinstance(given, Iterable) else [given]


def _range(given: Mapping[str, Any]) -> Iterator[str]:
    """Both ends are included. Values are written in the smallest of the units given."""
    ways = given.keys() - {"from", "to"}
    if not {"from", "to"} <= given.keys() or len(ways) > 1 or ways - {"step", "factor", "points"}:
        raise ValueError(_RANGE)
    ends = [given[key] for key in ("from", "to", "step") if key in given]
    (low, high, *steps), unit = split_quantities(ends)
    (way,), way_unit = split_quantities([given.get("factor", given.get("points", 2))])
    if way_unit or way <= 1 or ("points" in given and way % 1):
        raise ValueError("factor takes a plain number above 1, and points a whole one")
    if "points" in given:
        steps = [(high - low) / (way - 1)]
    if "factor" in given:
        values = (low * way**n for n in count()) if low > 0 else None
    else:
        step = steps[0] if steps else 0 if unit else 1
        values = (low + n * step for n in count()) if step > 0 else None
    if values is None or low > high:
        raise ValueError(f"this range does not rise from its start to its end; {_RANGE}")
    end = high + (high - low) * 1e-9  # sums of decimal fractions can pass it by a hair
    for value in takewhile(end.__ge__, values):
        yield f"{value:.12g}{unit}" if value % 1 else f"{value:.0f}{unit}"


def _label(value: Any) -> Label:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={_label(part)}" for key, part in value.items())
    if value is None:
        return None
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text, re.ASCII):
        return float(text) if "." in text else int(text)
    return text
