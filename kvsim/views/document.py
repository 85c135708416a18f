"""What a result shows a person, whatever it is then shown on."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from msgspec import Struct

from kvsim.units import format_count, format_seconds
lazy from kvsim.views.pictures.canvas import Picture

type Summary = dict[str, Any]
type Rows = list[list[str]]
"""A table's header, and then its rows. A column without a header is a remark."""


type Draw = Callable[[], Picture]
"""One with nothing to draw raises InputError."""


class Section(Struct, frozen=True):
    """Off the page it has no heading, caption or pictures, and at most `brief_rows` of a table."""

    heading: str
    tables: list[Rows] = []
    pictures: list[Draw] = []
    caption: str = ""
    remarks: list[str] = []
    brief_rows: int = 60

    def shown(self, brief: bool) -> Iterator[tuple[Rows, str]]:
        """Each table that has rows, and a line about any that are left out."""
        for rows in self.tables:
            more = max(0, len(rows) - 1 - self.brief_rows) * brief
            if len(rows) - more > 1:
                yield rows[: len(rows) - more], f"... and {more:,} more" * bool(more)


class Document(Struct, frozen=True):
    subject: list[str]
    findings: list[str]  # the main one first
    sections: list[Section] = []
    notes: list[str] = []
    basis: list[str] = []  # what is measured, simulated or assumed
    alarm: str | None = None  # what makes the rest doubtful, and so comes before it
    settings: Summary = {}


def subject_lines(summary: Summary) -> list[str]:
    """A run's or a plan's trace and fleet."""
    config, left_out = summary["config"], summary.get("warmup_requests")
    return [
        f"{trace_name(summary)}: {summary['requests']:,} requests over "
        f"{format_seconds(summary['trace_span_s'])}, "
        f"{format_count(summary['prompt_tokens'])} prompt tokens"
        + (f", after {left_out:,} requests of warm-up" if left_out else ""),
        f"{count_workers(config)} of {config['gpus_per_worker']} x {config['gpu']}, "
        f"{config['model']}, {config['router']['name']} router, {config['rules']['name']} rules",
    ]


def trace_name(summary: Summary) -> str:
    name: str = os.path.basename(summary["config"]["trace"]["source"])
    return f"{name} (generated)" if summary["basis"]["trace"] == "generated" else name


def count_workers(config: Summary) -> str:
    return f"{config['workers']:,} worker{'s' * (config['workers'] > 1)}"


def usage_line(summary: Summary) -> str:
    read, written, plain = (
        format_count(summary[f"{name}_tokens"]) for name in ("cache_read", "cache_write", "input")
    )
    return f"{read} tokens read, {written} written, {plain} plain input"


def basis_line(summary: Summary) -> str:
    basis = summary["basis"]
    return f"Hit rates are {basis['hit_rates']}. Latency is {basis['latency']}."
