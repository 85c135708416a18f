"""What all pictures share: size, colours, and text that stays text."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import NDArray

from kvsim.errors import printable
from kvsim.units import format_metric

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999")
MARKERS = "os^Dv<>P"
GREY = "#BBBBBB"

_STYLE: Any = {
    "text.parse_math": False,
    "font.size": 10,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titlesize": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#E5E5E5",
    "legend.frameon": False,
    "svg.hashsalt": "kvsim",
}


class Picture(Figure):
    """A matplotlib figure that shows itself in a notebook. `savefig` writes it to a file."""

    def _repr_png_(self) -> bytes:
        return self._render("png")

    def to_svg(self) -> bytes:
        return self._render("svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))

    def _render(self, kind: str, **options: Any) -> bytes:
        buffer = BytesIO()
        with rc_context(_STYLE):
            self.savefig(buffer, format=kind, **options)
        return buffer.getvalue()


@contextmanager
def drawing(
    title: str, height: float = 3.6, panels: int = 1
) -> Iterator[tuple[Picture, list[Axes]]]:
    """A figure with panels side by side."""
    with rc_context(_STYLE):
        picture = Picture(figsize=(8.5, height), dpi=110, layout="constrained")
        picture.suptitle(fill(title, 80), x=0.01, ha="left", fontweight="bold")
        yield picture, list(picture.subplots(1, panels, squeeze=False)[0])


def legend(axes: Axes, title: str | None = None) -> None:
    """Beside the plot, where it hides nothing."""
    if axes.get_legend_handles_labels()[0]:
        axes.legend(title=title, loc="upper left", bbox_to_anchor=(1.01, 1), alignment="left")


def stack(axes: Axes, parts: Sequence[tuple[NDArray[Any], str, str]]) -> None:
    """Stacked bars at 0, 1, 2 and so on, from (heights, label, colour)."""
    low = np.zeros(len(parts[0][0]) if parts else 1)
    places = np.arange(len(low))
    for heights, label, colour in parts:
        if len(low) > 80:  # one shape, since so many bars would be slow and too thin to see
            edges = np.append(places, len(low)) - 0.5
            axes.stairs(low + heights, edges, baseline=low, fill=True, color=colour, label=label)
        else:
            axes.bar(places, heights, 0.75, low, color=colour, label=label)
        low = low + heights
    axes.set(xlim=(-0.7, len(low) - 0.3), ylim=(0, 1.06 * low.max() or 1))


def label_ticks(axis: Axis, metric: str) -> None:
    """Write each tick in the unit that a column's name gives."""

    def write(value: float, _: int) -> str:
        return format_metric(metric, value).replace(".0%", "%") if value else "0"

    axis.set_major_formatter(FuncFormatter(write))
    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        subs = (1,) if high > 100 * low else (1, 2, 5)
        axis.set_major_locator(
            LogLocator(subs=subs, numticks=6) if high > 5 * low else MaxNLocator(4)
        )
        axis.set_minor_formatter(NullFormatter())


def time_unit(span_s: float) -> tuple[float, str]:
    """The seconds in a unit that suits a time axis, and that axis's label."""
    scale_s, name = (
        (3600, "hours") if span_s > 9000 else (60, "minutes") if span_s > 240 else (1, "seconds")
    )
    return scale_s, f"Time in the trace ({name})"


def short(name: object, longest: int = 40) -> str:
    text = printable(str(name))
    return text if len(text) <= longest else f"{text[: longest // 2 - 1]}…{text[-longest // 2 :]}"
