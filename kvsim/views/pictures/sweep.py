"""Pictures of a sweep. Each takes what `kvsim.sweep` or `kvsim.load` returns, or a folder."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize

from kvsim.errors import InputError, suggest
from kvsim.results.tables import Tables, load
from kvsim.units import format_metric, split_quantities
from kvsim.views.pictures.canvas import (
    COLOURS,
    MARKERS,
    Picture,
    drawing,
    label_ticks,
    legend,
    short,
)
from kvsim.views.sweep import by_effect, keeping_up, name_set_up, real_axes

type Sweep = Tables | str | os.PathLike[str]

_WORDS = {
    "ttft": "Time to first token",
    "tpot": "Time per output token",
    "queue": "Wait",
    "latency": "Whole request",
}


def lines(
    results: Sweep,
    y: str = "hit_rate",
    x: str | None = None,
    by: str | None = None,
    where: Mapping[str, Any] | None = None,
) -> Picture:
    """A column of the points against the axis `x`, with a line for each value of the axis `by`.

    Other axes are held at `where`, or else at the best set-up. Seeds give 95% intervals.
    """
    table, x, by, title = _select(results, y, x, by, where)
    values = list(dict.fromkeys(table[x]))
    with drawing(title, 4) as (picture, (axes,)):
        places, ordered = _place_ticks(axes, values)
        groups = table.groupby(by, sort=False) if by else [(None, table)]
        # Lines are set a little apart, so that equal values do not hide one another.
        shifts = np.arange(len(groups)) - (len(groups) - 1) / 2
        shifts *= np.ptp(list(places.values())) * min(0.008, 0.04 / len(groups))
        for index, ((name, line), marker) in enumerate(zip(groups, cycle(MARKERS))):
            line = line.assign(place=line[x].map(places) + shifts[index]).sort_values("place")
            style = ["-", "--", ":"][index // len(COLOURS) % 3] if ordered else ""
            margins = (line["high"] - line["mean"]).fillna(0) if line["seeds"].max() > 1 else None
            colour = COLOURS[index % len(COLOURS)]
            axes.errorbar(
                line["place"],
                line["mean"],
                margins,
                fmt=marker + style,
                color=colour,
                capsize=3,
                label=short(name, 30),
            )
        if _is_wide(table["mean"], y):
            axes.set_yscale("log")
        else:
            low, high = axes.get_ylim()
            # Hit rates differ in their last points, but noise must not look like a trend.
            axes.set_ylim(max(0, min(low, high - 0.05)) if "hit_rate" in y else 0, high * 1.01 or 1)
        seeds = table["seeds"].max()
        axes.set(
            xlabel=x + f"\nBars are 95% intervals over {seeds} seeds" * int(seeds > 1),
            ylabel=_name(y),
        )
        label_ticks(axes.yaxis, y)
        axes.grid()
        if by:
            legend(axes, by)
    return picture


def heat_map(
    results: Sweep,
    value: str = "hit_rate",
    x: str | None = None,
    y: str | None = None,
    where: Mapping[str, Any] | None = None,
) -> Picture:
    """A column of the points over two axes. Others are held at `where`, or at the best set-up."""
    table, x, y, title = _select(results, value, x, y, where)
    if y is None:
        raise InputError("a heat map needs a sweep with two axes; use kvsim.plot.lines")
    across, down = list(dict.fromkeys(table[x])), list(dict.fromkeys(table[y]))
    cells = table.pivot(index=y, columns=x, values="mean").loc[down, across].to_numpy()
    norm = LogNorm() if _is_wide(table["mean"], value) else Normalize()
    with drawing(title, min(9, 2.6 + 0.3 * len(down))) as (picture, (axes,)):
        image = axes.imshow(cells, "cividis", norm, aspect="auto", origin="lower")
        _write_ticks(axes, dict(zip(across, range(len(across)), strict=True)))
        every = 1 + len(down) // 30
        axes.set_yticks(range(len(down))[::every], [short(name, 30) for name in down][::every])
        axes.set(xlabel=x, ylabel=y)
        label_ticks(picture.colorbar(image, label=_name(value), aspect=12).ax.yaxis, value)
        for (row, column), cell in np.ndenumerate(
            cells if len(across) <= 10 and len(down) <= 20 else []
        ):
            shade = "black" if np.isnan(cell) or norm(cell) > 0.55 else "white"
            text = format_metric(value, cell) or "none"
            axes.text(column, row, text, color=shade, ha="center", va="center", fontsize=9)
    return picture


def _select(
    results: Sweep, metric: str, x: str | None, by: str | None, where: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, str, str | None, str]:
    """The set-ups to show, the two axes that vary among them, and a title."""
    tables = results if isinstance(results, Tables) else load(results)
    table, axes, held = tables.intervals(metric), real_axes(tables), dict(where or {})
    for axis in filter(None, (x, by, *held)):
        if axis not in axes:
            raise InputError(f"no axis {axis!r}; {suggest(axis, axes)}")
    free = [axis for axis, _ in by_effect(tables, metric) if axis not in (x, by, *held)]
    # The axes that matter most. Across goes one with an order, and then the one with more values.
    chosen = sorted(
        free[: (x is None) + (by is None)],
        key=lambda axis: (not _is_ordered(table[axis].unique()), -table[axis].nunique()),
    )
    x = x or (chosen.pop(0) if chosen else None)
    by = by or (chosen.pop(0) if chosen else None)
    for axis, wanted in held.items():
        table = table[table[axis].astype(str) == str(wanted)]
    if x is None or table["mean"].isna().all():
        raise InputError(
            f"nothing to draw: no axis is left to vary, or no such point has a {metric}"
        )
    kept = set(keeping_up(tables))
    choices = table[[tuple(row) in kept for row in table[axes].to_numpy(object)]]
    values = (choices if choices["mean"].notna().any() else table)["mean"]
    best = table.loc[values.idxmax() if "hit_rate" in metric else values.idxmin()]
    for axis in free:
        if axis not in (x, by):
            table, held[axis] = table[table[axis] == best[axis]], best[axis]
    title = f"{_name(metric)} by {x}" + f" and {by}" * bool(by)
    title += f", at {short(name_set_up(list(held), list(held.values())), 90)}" * bool(held)
    return table, x, by, title


def _name(metric: str) -> str:
    first, *rest = metric.removesuffix("_s").split("_")
    return f"{_WORDS[first]}, {rest[0]}" if first in _WORDS else " ".join([first.title(), *rest])


def _is_ordered(values: Sequence[Any]) -> bool:
    return sum(str(value)[:1].isdigit() for value in values) >= 2


def _is_wide(values: pd.Series, metric: str) -> bool:
    return "hit_rate" not in metric and bool(0 < 20 * values.min() < values.max())


def _place_ticks(axes: Axes, values: Sequence[Any]) -> tuple[dict[Any, float], bool]:
    """Where each value goes, and whether they have an order. Names and limitless ends go evenly."""
    places = dict(zip(values, map(float, range(len(values))), strict=True))
    ordered = _is_ordered(values)
    with suppress(ValueError):
        amounts = np.array(split_quantities(values)[0])
        # Whichever of a linear and a logarithmic scale spaces the values more evenly.
        scales = [amounts, np.log(amounts)] if amounts.min() > 0 else [amounts]
        best = max(scales, key=lambda s: np.diff(np.sort(s)).min(initial=np.inf) / (np.ptp(s) or 1))
        places = dict(zip(values, best, strict=True))
    _write_ticks(axes, places)
    axes.margins(x=0.05 if ordered else 0.5 / len(values))
    return places, ordered


def _write_ticks(axes: Axes, places: Mapping[Any, float]) -> None:
    """Leave out ticks that would crowd the one before."""
    least = (max(places.values()) - min(places.values())) / 20
    kept: dict[float, str] = {}
    for value, place in sorted(places.items(), key=lambda item: item[1]):
        if not kept or place - max(kept) >= least:
            kept[place] = "\n".join(short(part, 30) for part in str(value).split(", "))
    slanted = len(kept) * max(len(line) for text in kept.values() for line in text.split("\n")) > 62
    angle, side = (30, "right") if slanted else (0, "center")
    axes.set_xticks(
        list(kept), list(kept.values()), rotation=angle, ha=side, rotation_mode="anchor"
    )
