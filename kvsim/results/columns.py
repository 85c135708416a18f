"""A replay as columns: a value for each request, and a value for each step of time."""

from collections.abc import Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

from kvsim.request import Request
from kvsim.results.summary import ttl_label
from kvsim.sim.records import Records
from kvsim.sim.sampler import Sample
from kvsim.sim.setup import Setup

Columns = dict[str, Any]
"""Lists or numpy arrays, by name."""


def request_columns(records: Records, times_s: Columns, setup: Setup) -> Columns:
    import numpy as np

    requests = records.requests
    line, prompts, outputs = (
        np.fromiter(map(attrgetter(name), requests), np.int64)
        for name in ("line", "prompt_tokens", "output_tokens")
    )
    reads = {t.name: np.array(c, np.int64) for t, c in zip(setup.tiers, records.reads, strict=True)}
    writes = {ttl_label(t): np.array(records.writes[t], np.int64) for t in sorted(records.writes)}
    read, written = sum(reads.values()), sum(writes.values())
    arrivals_s = np.array(records.arrivals_s)
    return {
        "line": line,
        "arrival_s": arrivals_s,
        "warmup": arrivals_s < setup.warmup_s,
        **{
            name: list(map(attrgetter(name), requests))
            for name in ("session", "workspace", "model")
        },
        "conversation": _conversations(requests),
        "worker": np.array(records.workers, np.int64),
        "prompt_tokens": prompts,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "input_tokens": prompts - read - written,
        "output_tokens": outputs,
        **{f"read_{name}_tokens": column for name, column in reads.items()},
        **{f"write_{label}_tokens": column for label, column in writes.items()},
        **{f"missed_{cause}_tokens": np.array(c, np.int64) for cause, c in records.missed.items()},
        **times_s,
        "preemptions": np.array(records.preemptions, np.int64),
    }


def step_columns(requests: Columns, samples: Sequence[Sample], setup: Setup) -> Columns:
    """A step has the requests that arrive in it, and the tiers as they are at its end."""
    ends_s = [time_s for time_s, _ in samples]
    cuts = [0, *requests["arrival_s"].searchsorted(ends_s[:-1]).tolist()]
    spans = list(pairwise([*cuts, len(requests["arrival_s"])]))
    names = ["prompt_tokens", "cache_read_tokens", *(f"read_{t.name}_tokens" for t in setup.tiers)]
    return {
        "start_s": [0.0, *ends_s[:-1]],
        "end_s": ends_s,
        "requests": [high - low for low, high in spans],
        **{name: [int(requests[name][low:high].sum()) for low, high in spans] for name in names},
        **{
            f"used_{tier.name}_bytes": [used[level] * setup.page_bytes for _, used in samples]
            for level, tier in enumerate(setup.tiers)
        },
    }


def _conversations(requests: Sequence[Request]) -> list[str]:
    """The session; or else the line of the first prompt that ends on the same chain of blocks."""
    names: dict[int, str] = {}
    column = []
    for request in requests:
        name = request.session
        if name is None:
            whole, last = request.whole_tokens, -request.line
            for strand, start, _ in request.path:
                if start < whole:
                    last = strand
            name = names.get(last) or names.setdefault(last, f"line {request.line}")
        column.append(name)
    return column
