"""One session over time: what each request read and wrote, and when its cache expired."""

from itertools import cycle
from math import ceil, inf

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from kvsim.errors import InputError
from kvsim.request import SHORT_TTL_S
from kvsim.views.pictures.canvas import (
    COLOURS,
    GREY,
    Picture,
    drawing,
    label_ticks,
    legend,
    short,
    stack,
)
from kvsim.views.pictures.run import OneRun, one_run

_MOST_BARS = 500


def session(result: OneRun, name: str | None = None) -> Picture:
    """`name` is from the requests' `conversation` column. By default, the most eventful one."""
    run = one_run(result)
    requests, tiers = run.requests, run.summary["tiers"]
    name = _most_eventful(requests, list(tiers)) if name is None else str(name)
    turns = requests[requests["conversation"] == name]
    if turns.empty:
        raise InputError(f"no session {name!r}; choose one from requests['conversation']")
    parts = [(f"read_{t}_tokens", f"read from {t}", c) for t, c in zip(tiers, cycle(COLOURS))]
    parts += [("cache_write_tokens", "written", COLOURS[3]), ("input_tokens", "plain input", GREY)]
    inferred = " (inferred)" * bool(turns["session"].isna().all())
    every = ceil(len(turns) / _MOST_BARS)
    title = f"One session's requests: {short(name)}{inferred}" + f", 1 in {every}" * (every > 1)
    with drawing(title, 3.8) as (picture, (axes,)):
        ttls_s = {name: tier["ttl_s"] or inf for name, tier in tiers.items()}
        whole, turns = turns, turns.iloc[::every]
        stack(
            axes,
            [(turns[key].to_numpy(), text, hue) for key, text, hue in parts if turns[key].any()],
        )
        _mark_expiries(axes, whole, ttls_s, every)
        ticks = range(
            0, len(turns), 1 + len(turns) // (8 if turns["arrival_s"].max() < 36e3 else 5)
        )
        axes.set_xticks(ticks, [_clock(turns["arrival_s"].iloc[tick]) for tick in ticks])
        axes.set(xlabel="Requests in order, by time in the trace (h:mm:ss)", ylabel="Prompt tokens")
        label_ticks(axes.yaxis, "_tokens")
        axes.grid(axis="y")
        legend(axes)
    return picture


def _clock(time_s: float) -> str:
    return f"{time_s // 3600:.0f}:{time_s // 60 % 60:02.0f}:{time_s % 60 // 1:02.0f}"


def _mark_expiries(axes: Axes, turns: pd.DataFrame, ttls_s: dict[str, float], every: int) -> None:
    """Mark each pause with the longest TTL that it outlasts."""
    expiries = {ttl_s: f"idle past {name}'s TTL" for name, ttl_s in ttls_s.items()}
    for label, ttl_s in (("5m", SHORT_TTL_S), ("1h", 3600)):
        if turns[f"write_{label}_tokens"].any():
            expiries.setdefault(ttl_s, f"idle past {label}")
    passed = np.searchsorted(sorted(expiries), np.diff(turns["arrival_s"]), "right")
    for (count, ttl_s), style in zip(enumerate(sorted(expiries), 1), cycle([":", "--", "-."])):
        if len(places := np.unique(np.flatnonzero(passed == count) // every) + 0.5):
            look = {"ls": style, "lw": 1.2, "transform": axes.get_xaxis_transform()}
            low = 0.96 if len(places) > 40 else 0  # so many lines would hide the bars
            axes.vlines(places, low, 1, "black", label=expiries[ttl_s]).set(**look)


def _most_eventful(requests: pd.DataFrame, tiers: list[str]) -> str:
    """The session that shows the most kinds of event, and then the one nearest 25 requests."""
    events = [*(f"read_{tier}_tokens" for tier in tiers), "missed_expired_tokens"]
    groups = requests.groupby("conversation", sort=False)
    score = (groups[events].sum() > 0).sum(axis=1) + 1 / (2 + (groups.size() - 25).abs())
    return str(score.idxmax())
