"""A replay as columns: a value for each request, and a value for each step of time."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

lazy import numpy as np

from kvsim.cache.causes import CAUSES
from kvsim.prefix.open_prompts import OpenPrompts
from kvsim.pricing.rates import Usage
from kvsim.request_table import RequestTable
from kvsim.results.summary import ttl_label, write_ttls_s
from kvsim.results.times import Times
from kvsim.sim.jobs import Records
from kvsim.sim.sampler import Sample
from kvsim.sim.setup import Setup

type Columns = dict[str, Any]
"""Lists or numpy arrays, by name."""

_PART_ROWS = 1 << 18


def table_parts(
    records: Records,
    times: Mapping[str, Times],
    samples: Sequence[Sample],
    setup: Setup,
    table: str,
) -> Iterator[Columns]:
    """In parts, since a whole table of requests is several times the size of the records."""
    if table == "steps":
        yield _step_columns(records, samples, setup)
        return
    conversations = _conversations(records.requests)
    for first in range(0, len(records.requests), _PART_ROWS):
        rows = slice(first, first + _PART_ROWS)
        yield _part(records, rows, list(islice(conversations, _PART_ROWS)), times, setup)


def _part(
    records: Records,
    rows: slice,
    conversations: list[str],
    times: Mapping[str, Times],
    setup: Setup,
) -> Columns:
    def counts(column: Sequence[int] | None) -> Any:
        return (
            np.array(column[rows], np.int64) if column else np.zeros(len(conversations), np.int64)
        )

    requests = records.requests
    reads = {t.name: counts(c) for t, c in zip(setup.tiers, records.reads, strict=True)}
    writes = {
        ttl_label(ttl_s): counts(records.writes.get(ttl_s)) for ttl_s in write_ttls_s(records)
    }
    read, written = sum(reads.values()), sum(writes.values())
    plain = counts(requests.prompt_tokens) - read - written
    arrivals_s = np.array(records.arrivals_s[rows])
    return {
        "line": counts(requests.lines),
        "arrival_s": arrivals_s,
        "warmup": arrivals_s < setup.warmup_s,
        **{name: requests.column(name, rows) for name in ("session", "workspace", "model")},
        "conversation": conversations,
        "worker": counts(records.workers),
        **Usage(plain, written, 0, read, counts(requests.output_tokens)).named(),
        **{f"read_{name}_tokens": column for name, column in reads.items()},
        **{f"write_{label}_tokens": column for label, column in writes.items()},
        **{f"missed_{cause}_tokens": counts(records.missed.get(cause)) for cause in CAUSES},
        **{name: times_s(rows) for name, times_s in times.items()},
        "preemptions": counts(records.preemptions),
    }


def _step_columns(records: Records, samples: Sequence[Sample], setup: Setup) -> Columns:
    """A step has the requests that arrive in it, and the tiers as they are at its end."""
    ends_s = [time_s for time_s, _ in samples]
    cuts = [bisect_left(records.arrivals_s, end_s) for end_s in ends_s[:-1]]
    spans = list(pairwise([0, *cuts, len(records.requests)]))
    prompts, *reads = (
        [sum(column[low:high]) for low, high in spans]
        for column in (records.requests.prompt_tokens, *records.reads)
    )
    return {
        "start_s": [0.0, *ends_s[:-1]],
        "end_s": ends_s,
        "requests": [high - low for low, high in spans],
        "prompt_tokens": prompts,
        "cache_read_tokens": list(map(sum, zip(*reads, strict=True))),
        **{f"read_{t.name}_tokens": read for t, read in zip(setup.tiers, reads, strict=True)},
        **{
            f"used_{tier.name}_bytes": [used[level] * tier.page_bytes for _, used in samples]
            for level, tier in enumerate(setup.tiers)
        },
    }


def _conversations(requests: RequestTable) -> Iterator[str]:
    """The session; or else the first line of a chain of prompts that each extend the one before."""
    tips = OpenPrompts[str]()
    for batch, dead in requests.batches():
        for request in batch:
            name = request.session
            if name is None:
                continued = tips.take(request.path, whole := request.whole_tokens)
                name = continued[-1][1] if continued else f"line {request.line}"
                tips.add(request.path, whole, name)
            yield name
        tips.forget(dead)
