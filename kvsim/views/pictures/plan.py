"""Pictures of a plan."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from kvsim.errors import InputError
from kvsim.plans.plan import Plan
from kvsim.units import format_metric, parse_seconds
from kvsim.views.pictures.canvas import COLOURS, GREY, Picture, drawing, label_ticks, legend


def capacity_curve(plan: Plan) -> Picture:
    """Hit rate against each worker's cache, under LRU and under the best possible eviction."""
    points = plan.summary["by_capacity"]
    with drawing("Hit rate against capacity, with no TTL") as (picture, (axes,)):
        bound = [p for p in points if p["clairvoyant_hit_rate"] is not None]
        axes.plot(
            *([p[key] for p in bound] for key in ("capacity_bytes", "clairvoyant_hit_rate")),
            "s",
            color=COLOURS[1],
            clip_on=False,
            label="clairvoyant bound",
        )
        _curve(
            axes,
            plan,
            points[: 9 + sum(p["tested"] for p in points)],
            "capacity_bytes",
            "capacity_knee",
            "LRU",
        )
        axes.set_xlabel("Cache for each worker")
    return picture


def ttl_curve(plan: Plan) -> Picture:
    """Hit rate against the TTL, with no limit on capacity."""
    points = plan.summary["by_ttl"]
    with drawing("Hit rate against TTL, with no limit on capacity") as (picture, (axes,)):
        points = points[: 3 + sum(p["tested"] for p in points)]
        _curve(axes, plan, points, "ttl_s", "ttl_knee", "hit rate")
        axes.set_xticks([t for t in (1, 10, 60, 300, 3600, 86_400) if t <= points[-1]["ttl_s"]])
        axes.set_xlabel("TTL")
    return picture


def frontier(plan: Plan) -> Picture:
    """The cost and latency of every set-up that was replayed at the trace's own rate."""
    summary = plan.summary
    trials = [t for t in summary.get("trials", ()) if "workers" in t["settings"]]
    if not trials:
        raise InputError("this plan replayed no set-up; give it targets that the trace allows")
    front: list[dict[str, Any]] = []
    for trial in sorted(trials, key=lambda t: (t["usd_per_hour"], t["ttft_p99_s"])):
        front += [trial] * (not front or trial["ttft_p99_s"] < front[-1]["ttft_p99_s"])
    groups = [
        ("frontier", front, "-", "black"),
        ("misses a target", [t for t in trials if not t["meets_targets"]], "x", GREY),
        ("meets the targets", [t for t in trials if t["meets_targets"]], "o", COLOURS[0]),
        ("cheapest", [summary["best"]] * bool(summary["best"]), "*", COLOURS[5]),
    ]
    with drawing("Cost and latency of the set-ups tried", 4) as (picture, (axes,)):
        for label, some, style, colour in groups:
            if some:
                places = ([t[key] for t in some] for key in ("usd_per_hour", "ttft_p99_s"))
                axes.semilogy(
                    *places, style, color=colour, label=label, lw=1, ms=14 if style == "*" else 6
                )
        if target := summary["config"]["targets"]["ttft_p99"]:
            axes.axhline(
                parse_seconds(target), color=COLOURS[2], linestyle="--", label="latency target"
            )
        low, high = axes.get_ylim()
        axes.set(
            xlabel="Hardware (dollars an hour)",
            ylabel="Time to first token, p99",
            ylim=(low / 1.3, high * 1.3),
        )
        label_ticks(axes.yaxis, "_s")
        axes.grid()
        legend(axes)
    return picture


def _curve(
    axes: Axes, plan: Plan, points: Sequence[dict[str, Any]], key: str, knee_key: str, name: str
) -> None:
    places, ceiling, knee = (
        [p[key] for p in points],
        plan.summary["ceiling_hit_rate"],
        plan.summary[knee_key],
    )
    axes.semilogx(places, [p["hit_rate"] for p in points], color=COLOURS[0], label=name)
    axes.axhline(
        ceiling, color="black", linestyle="--", linewidth=1, label=f"ceiling: {ceiling:.1%}"
    )
    axes.plot(
        knee[key],
        knee["hit_rate"],
        "o",
        color=COLOURS[5],
        label=f"knee: {format_metric(key, knee[key])}",
    )
    if untested := [p[key] for p in points if not p["tested"]]:
        axes.axvspan(
            untested[0], places[-1], color="#EEEEEE", zorder=0, label="trace too short\nto test"
        )
    axes.set(ylabel="Hit rate", ylim=(0, 1.08 * ceiling or 1), xlim=(places[0], places[-1]))
    label_ticks(axes.xaxis, key)
    label_ticks(axes.yaxis, "hit_rate")
    axes.grid()
    legend(axes)
