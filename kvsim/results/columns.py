"""A replay as columns: a value for each request, and a value for each step of time."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import Any

from kvsim.manager.causes import CAUSES
from kvsim.request import Request
from kvsim.results.summary import ttl_label
from kvsim.sim.job import Job
from kvsim.sim.sampler import Sample
from kvsim.sim.setup import Setup

Columns = dict[str, list[Any]]

_TIMES = ("queue_s", "ttft_s", "tpot_s", "latency_s")


def request_columns(jobs: Sequence[Job], setup: Setup, ttl_labels: Iterable[str]) -> Columns:
    size = len(jobs)
    requests = [job.request for job in jobs]
    reads = [[0] * size for _ in setup.tiers]
    writes = {label: [0] * size for label in ttl_labels}
    missed = {cause: [0] * size for cause in CAUSES}
    read, written = [0] * size, [0] * size
    for index, job in enumerate(jobs):
        lease = job.usage
        assert lease
        read[index] = lease.read_tokens
        for move in lease.reads:
            reads[move.level][index] = move.end - move.start
        for ttl_s, tokens in lease.written_by_ttl():
            written[index] += tokens
            if column := writes.get(ttl_label(ttl_s)):
                column[index] = tokens
        for cause, tokens in lease.missed_tokens.items():
            missed[cause][index] = tokens
    prompts = _column(requests, "prompt_tokens")
    return {
        "line": _column(requests, "line"),
        "arrival_s": _column(requests, "arrival_s"),
        "warmup": [request.arrival_s < setup.warmup_s for request in requests],
        **{name: _column(requests, name) for name in ("session", "workspace", "model")},
        "conversation": _conversations(requests),
        "worker": _column(jobs, "worker"),
        "prompt_tokens": prompts,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "input_tokens": [p - r - w for p, r, w in zip(prompts, read, written, strict=True)],
        "output_tokens": _column(requests, "output_tokens"),
        **{f"read_{t.name}_tokens": c for t, c in zip(setup.tiers, reads, strict=True)},
        **{f"write_{label}_tokens": column for label, column in writes.items()},
        **{f"missed_{cause}_tokens": column for cause, column in missed.items()},
        **{name: _column(jobs, name) if setup.step_time else [None] * size for name in _TIMES},
        "preemptions": _column(jobs, "preemptions"),
    }


def step_columns(requests: Columns, samples: Sequence[Sample], setup: Setup) -> Columns:
    """A step has the requests that arrive in it, and the tiers as they are at its end."""
    ends_s = [time_s for time_s, _ in samples]
    cuts = [0, *(bisect_left(requests["arrival_s"], end_s) for end_s in ends_s[:-1])]
    spans = list(pairwise([*cuts, len(requests["arrival_s"])]))
    names = ["prompt_tokens", "cache_read_tokens", *(f"read_{t.name}_tokens" for t in setup.tiers)]
    return {
        "start_s": [0.0, *ends_s[:-1]],
        "end_s": ends_s,
        "requests": [high - low for low, high in spans],
        **{name: [sum(requests[name][low:high]) for low, high in spans] for name in names},
        **{
            f"used_{tier.name}_bytes": [used[level] * setup.page_bytes for _, used in samples]
            for level, tier in enumerate(setup.tiers)
        },
    }


def _column(rows: Iterable[object], name: str) -> list[Any]:
    return list(map(attrgetter(name), rows))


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
