"""Pictures of an audit."""

from datetime import date

from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.ticker import FuncFormatter, MaxNLocator

from kvsim.audits.misses import CAUSES
from kvsim.audits.result import Audit
from kvsim.errors import InputError
from kvsim.units import format_usd
from kvsim.views.pictures.canvas import COLOURS, GREY, Picture, drawing, legend, short

_DOLLARS = FuncFormatter(lambda usd, _: f"{'-' * int(usd < 0)}${abs(usd):,g}")


def miss_costs(audit: Audit) -> Picture:
    """What each cause of misses cost, over the price of reading the same tokens."""
    costs = audit.summary["missed_cost_usd"]
    bars = [
        (f"{c}: {CAUSES[c]}", usd, GREY if c == "new" else COLOURS[5])
        for c, usd in costs.items()
        if usd > 0
    ]
    return _bars("What the misses cost", "Dollars paid over the price of a hit", bars)


def savings(audit: Audit) -> Picture:
    """What each what-if would have saved. Grey ones are not the user's to set."""
    options = [
        o for o in audit.summary["what_ifs"] if o["name"] != "no caching" or o["saving_usd"] > 0
    ]
    bars = [
        (short(o["name"]), o["saving_usd"], COLOURS[0] if o["setting"] else GREY) for o in options
    ]
    picture = _bars(
        "What each change would have saved", "Dollars saved; grey is not yours to set", bars
    )
    least_usd = audit.summary.get("least_trusted_saving_usd", 0)
    picture.axes[0].axvspan(
        -least_usd, least_usd, color="#F3E3C0", zorder=0, label="within the\nreplay's error"
    )
    legend(picture.axes[0])
    return picture


def daily_cost(audit: Audit) -> Picture:
    """Each day's cost, with and without caching."""
    days = {
        k: day for k, day in audit.summary["by_day"].items() if k[0].isdigit() and day["cost_usd"]
    }
    if not days:
        raise InputError("this audit has no dated requests with a price")
    places = date2num([date.fromisoformat(key) for key in days])  # type: ignore[no-untyped-call]
    with drawing("Cost by day") as (picture, (axes,)):
        width = max(0.8, (places.max() - places.min()) / 200)
        axes.bar(
            places,
            [d["uncached_cost_usd"] for d in days.values()],
            width,
            color=GREY,
            label="without caching",
        )
        axes.bar(
            places,
            [d["cost_usd"] for d in days.values()],
            width * 0.7,
            color=COLOURS[0],
            label="paid",
        )
        locator = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        axes.set(
            xlabel="Day (UTC)",
            ylabel="Dollars",
            xlim=(places.min() - 2 * width, places.max() + 2 * width),
        )
        axes.yaxis.set_major_formatter(_DOLLARS)
        axes.grid(axis="y")
        legend(axes)
    return picture


def _bars(title: str, label: str, bars: list[tuple[str, float, str]]) -> Picture:
    if not bars:
        raise InputError("this audit has nothing priced to draw")
    names, values, colours = zip(*sorted(bars, key=lambda bar: bar[1]), strict=True)
    with drawing(title, 1.3 + 0.34 * len(bars)) as (picture, (axes,)):
        drawn = axes.barh(range(len(bars)), values, color=colours, tick_label=names)
        axes.bar_label(drawn, list(map(format_usd, values)), padding=3)
        low, high = min(0, *values), max(0, *values)
        room = 0.22 * (high - low) or 1
        axes.set(xlabel=label, xlim=(low - room * (low < 0), high + room))
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(_DOLLARS)
    return picture
