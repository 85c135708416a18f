"""Each request's latencies, simulated or measured, and their statistics."""

from collections.abc import Callable, Sequence
from math import fsum
from operator import sub
from typing import Any

from kvsim.sim.jobs import Records

type Times = Callable[[slice], list[Any]]
"""One time for each of these rows, or None."""


def simulated_times(records: Records, timed: bool) -> dict[str, Times]:
    """The wait includes loads."""

    def since_arrival(column: Sequence[float]) -> Times:
        return lambda rows: list(map(sub, column[rows], records.arrivals_s[rows]))

    times = {
        "ttft_s": since_arrival(records.first_tokens_s),
        "tpot_s": _per_token(records, records.first_tokens_s, records.finishes_s),
        "queue_s": since_arrival(records.starts_s),
        "latency_s": since_arrival(records.finishes_s),
    }
    return (
        times if timed else dict.fromkeys(times, lambda rows: [None] * len(records.workers[rows]))
    )


def measured_times(records: Records) -> dict[str, Times]:
    """Empty unless every request was measured."""
    if None in records.requests.values("measured_s"):
        return {}
    firsts_s, lasts_s = map(list, zip(*records.requests.column("measured_s"), strict=True))
    return {
        "ttft_s": firsts_s.__getitem__,
        "tpot_s": _per_token(records, firsts_s, lasts_s),
        "latency_s": lasts_s.__getitem__,
    }


def _per_token(records: Records, firsts_s: Sequence[float], lasts_s: Sequence[float]) -> Times:
    """A request with under two output tokens has none."""

    def times_s(rows: slice) -> list[Any]:
        decodes_s, outputs = (
            map(sub, lasts_s[rows], firsts_s[rows]),
            records.requests.output_tokens,
        )
        pairs = zip(decodes_s, outputs[rows], strict=True)
        return [decode_s / (tokens - 1) if tokens > 1 else None for decode_s, tokens in pairs]

    return times_s


def statistics(values: list[Any]) -> dict[str, float | None]:
    """Of those that are not None. Percentiles interpolate between neighbours, as numpy's do."""
    try:
        total_s = fsum(values)
    except TypeError:
        return statistics([time_s for time_s in values if time_s is not None])
    if not values:
        return dict.fromkeys(["mean", "p50", "p90", "p99"])
    found: dict[str, float | None] = {"mean": total_s / len(values)}
    values.sort()
    for percent in (50, 90, 99):
        index, part = divmod((len(values) - 1) * percent, 100)
        low, high = values[index], values[index + bool(part)]
        found[f"p{percent}"] = low + (high - low) * part / 100
    return found
