"""A sweep's points, each checked and with its trace read, before any of them runs."""

import pickle
from collections.abc import Hashable, Iterable, Mapping
from itertools import product
from typing import Any

from msgspec import Struct

from kvsim.config.loading import Source, build_config, read_settings
from kvsim.config.resolve import build_setup, check_fit, load_trace, rule_book, trace_key
from kvsim.config.schema import Config
from kvsim.errors import InputError
from kvsim.results.identity import Point, identify, trace_hash
from kvsim.sweeps.axes import MOST_POINTS, Axis, read_axis
from kvsim.traces.assemble import Trace


class Task(Struct, frozen=True):
    """All that a process needs to run a point, so that it needs none of the user's files."""

    point: Point
    config: Config
    trace: bytes
    error: str | None  # why this combination of valid settings cannot run


def plan_tasks(source: Source, *overrides: Mapping[str, Any]) -> tuple[list[str], list[Task]]:
    """The axes' names, and a task for each point. The last axis varies fastest."""
    in_source, changes = read_settings(source), read_settings(None, *overrides)
    fixed = [s for s in in_source + changes if s[0][0] != "sweep"]
    # A key that is set on the command line is no longer swept.
    pinned = {keys for keys, _, _ in changes}
    swept = {
        keys: (keys, value, place)
        for keys, value, place in in_source + changes
        if keys[0] == "sweep"
    }
    given = (read_axis(s) for s in swept.values() if s[1] is not None)
    axes = _checked(axis for axis in given if not _keys_of(axis) <= pinned)
    traces: dict[Hashable, tuple[Trace, str, bytes]] = {}
    tasks = []
    for choices in product(*(axis.choices for axis in axes)):
        config = build_config(fixed + [s for choice in choices for s in choice.settings])
        book = rule_book(config)
        if (key := trace_key(config, book)) not in traces:
            trace = load_trace(config, book)
            traces[key] = (trace, trace_hash(config), pickle.dumps(trace))
        trace, digest, pickled = traces[key]
        labels = {name: label for choice in choices for name, label in choice.labels.items()}
        tasks.append(Task(identify(config, labels, digest), config, pickled, _fault(config, trace)))
    if all(task.error for task in tasks):
        raise InputError(f"no point of the sweep can run. The first: {tasks[0].error}")
    return [axis.name for axis in axes], tasks


def _keys_of(axis: Axis) -> set[tuple[str, ...]]:
    return {keys for choice in axis.choices for keys, _, _ in choice.settings}


def _checked(given: Iterable[Axis]) -> list[Axis]:
    axes, size = [], 1
    owners: dict[tuple[str, ...], str] = {}
    for axis in given:
        axes.append(axis)
        if (size := size * len(axis.choices)) > MOST_POINTS:
            raise InputError(
                f"sweep: {size:,} points or more, over the limit of {MOST_POINTS:,}; split it"
            )
        for keys in _keys_of(axis):
            if (owner := owners.setdefault(keys, axis.name)) != axis.name:
                raise InputError(
                    f"sweep: the axes {owner} and {axis.name} both set {'.'.join(keys)}; keep one"
                )
    if not axes:
        raise InputError(
            "there is nothing to sweep; add `sweep: {workers: [4, 8]}` to the config, "
            "or --set sweep.workers=4,8"
        )
    return axes


def _fault(config: Config, trace: Trace) -> str | None:
    try:
        check_fit(trace, build_setup(config))
    except InputError as error:
        return str(error)
    return None
