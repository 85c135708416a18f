"""Pictures of one run. Each takes a result, a saved point, or the folder of a single run."""

import os
from itertools import cycle

import numpy as np
from matplotlib.ticker import MaxNLocator

from kvsim.cache.causes import CAUSES
from kvsim.errors import InputError
from kvsim.results.result import Run
from kvsim.results.tables import Tables, load
from kvsim.units import format_bytes, format_seconds, format_share
from kvsim.views.pictures.canvas import (
    COLOURS,
    GREY,
    Picture,
    drawing,
    label_ticks,
    legend,
    stack,
    time_unit,
)

type OneRun = Run | Tables | str | os.PathLike[str]


def one_run(given: OneRun) -> Run:
    if isinstance(given, Run):
        return given
    tables = given if isinstance(given, Tables) else load(given)
    if len(tables.summaries) > 1:
        raise InputError("this picture shows one run; choose a point of the sweep with .point(N)")
    return tables.point(0)


def hit_rate(result: OneRun) -> Picture:
    """The share of prompt tokens that each tier served, over time."""
    run = one_run(result)
    steps = run.steps[run.steps["start_s"] <= run.summary["trace_span_s"]]
    scale_s, label = time_unit(steps["end_s"].iloc[-1])
    edges = np.append(steps["start_s"], steps["end_s"].iloc[-1]) / scale_s
    with drawing("Hit rate by tier over time") as (picture, (axes,)):
        below = np.zeros(len(steps))
        for name, colour in zip(run.summary["tiers"], cycle(COLOURS)):
            share = steps[f"read_{name}_tokens"] / steps["prompt_tokens"].clip(lower=1)
            overall = f"{name}: {run.summary['hit_rate_by_tier'][name]:.1%} overall"
            axes.stairs(
                below + share, edges, baseline=below, fill=True, color=colour, label=overall
            )
            below = (below + share).to_numpy()
        if (idle := steps["requests"] == 0).any():
            axes.stairs(idle * 1.0, edges, fill=True, color="#EEEEEE", label="no requests")
        if run.summary["warmup_requests"]:
            end_s = run.requests["arrival_s"].iloc[run.summary["warmup_requests"]]
            axes.axvline(end_s / scale_s, color="black", linestyle=":", label="warm-up ends")
        axes.set(xlabel=label, ylabel="Share of prompt tokens", xlim=(0, edges[-1]), ylim=(0, 1))
        label_ticks(axes.yaxis, "hit_rate")
        axes.grid(axis="y")
        legend(axes)
    return picture


def occupancy(result: OneRun) -> Picture:
    """How much each tier held over the whole fleet, running requests included."""
    run = one_run(result)
    tiers, steps = run.summary["tiers"], run.steps
    scale_s, label = time_unit(steps["end_s"].iloc[-1])
    with drawing("Tier occupancy, over the whole fleet", 3.2, len(tiers)) as (picture, panels):
        for axes, (name, tier), colour in zip(panels, tiers.items(), cycle(COLOURS)):
            used, capacity = np.append(0, steps[f"used_{name}_bytes"]), tier["capacity_bytes"]
            times = np.append(0, steps["end_s"]) / scale_s
            axes.fill_between(times, used, color=colour, linewidth=0)
            top = used.max() or 1
            if capacity and capacity < 4 * top:
                axes.axhline(top := capacity, color="black", linestyle="--", linewidth=1)
            limit = "no limit" if capacity is None else f"capacity {format_bytes(capacity)}"
            axes.set_title(
                f"{name}: sampled peak {format_bytes(used.max())},\n{limit}", fontweight="normal"
            )
            axes.set(xlabel=label, xlim=(0, times[-1]), ylim=(0, top * 1.05))
            label_ticks(axes.yaxis, "_bytes")
            axes.grid(axis="y")
        panels[0].set_ylabel("KV held")
    return picture


def latency(result: OneRun) -> Picture:
    """The distributions of the time to first token and of the time per output token."""
    run = one_run(result)
    if run.summary["ttft_s"]["mean"] is None:
        raise InputError("this run has no latencies; use timing: engine")
    requests = run.requests[~run.requests["warmup"]]
    names = {"ttft_s": "Time to first token", "tpot_s": "Time per output token"}
    names = {key: name for key, name in names.items() if run.summary[key]["mean"] is not None}
    shares = np.linspace(0, 1, 501)
    with drawing("Latency distributions", 3.4, len(names)) as (picture, panels):
        for axes, (key, name) in zip(panels, names.items(), strict=True):
            axes.semilogx(
                requests[key].quantile(shares), shares, color=COLOURS[0], label="simulated"
            )
            if (measured := f"measured_{key}") in requests:
                axes.plot(
                    requests[measured].quantile(shares), shares, "k--", lw=1, label="measured"
                )
            for percent, marker in ((50, "o"), (99, "s")):
                seconds = run.summary[key][f"p{percent}"]
                text = f"p{percent}: {format_seconds(seconds)}"
                axes.plot(seconds, percent / 100, marker, color=COLOURS[5], label=text)
            low, high = axes.get_xlim()
            axes.set(xlabel=name, ylim=(0, 1.03), xlim=(low / 1.5, high * 1.5))
            label_ticks(axes.xaxis, key)
            label_ticks(axes.yaxis, "hit_rate")
            axes.grid()
            axes.legend(loc="best")
        panels[0].set_ylabel("Share of requests within")
    return picture


def miss_causes(result: OneRun) -> Picture:
    """Why the tokens that were not read missed."""
    summary = one_run(result).summary
    missed = sorted((tokens, cause) for cause, tokens in summary["missed_tokens"].items() if tokens)
    shares = [tokens / summary["prompt_tokens"] for tokens, _ in missed]
    with drawing("Why tokens missed", 1.3 + 0.34 * len(missed)) as (picture, (axes,)):
        colours = [GREY if cause == "new" else COLOURS[5] for _, cause in missed]
        bars = axes.barh([f"{c}: {CAUSES[c]}" for _, c in missed], shares, color=colours)
        axes.bar_label(bars, [format_share(share) for share in shares], padding=3)
        axes.set(xlabel="Share of prompt tokens", xlim=(0, 1.15 * max(shares, default=1)))
        axes.xaxis.set_major_locator(MaxNLocator(5))
        label_ticks(axes.xaxis, "hit_rate")
    return picture


def worker_load(result: OneRun) -> Picture:
    """The prompt tokens that each worker was sent, read from its cache or computed."""
    run = one_run(result)
    count = run.summary["config"]["workers"]
    requests = run.requests[~run.requests["warmup"]]
    read, sent = (
        np.bincount(requests["worker"], requests[name], count)
        for name in ("cache_read_tokens", "prompt_tokens")
    )
    with drawing("Load by worker", 3.2) as (picture, (axes,)):
        stack(axes, [(read, "read", COLOURS[0]), (sent - read, "computed", GREY)])
        axes.axhline(sent.mean(), color="black", linestyle="--", linewidth=1, label="even share")
        axes.set(xlabel="Worker", ylabel="Prompt tokens")
        axes.xaxis.set_major_locator(MaxNLocator(16, integer=True, min_n_ticks=1))
        label_ticks(axes.yaxis, "_tokens")
        legend(axes)
    return picture
