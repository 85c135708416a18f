"""A recorded run's own latencies, beside those that the replay predicted."""

from collections.abc import Sequence
from typing import Any

from kvsim.request import Request
from kvsim.results.summary import latency


def measured_times_s(requests: Sequence[Request]) -> dict[str, list[Any]]:
    """Empty unless every request was measured."""
    if not all(request.measured_s for request in requests):
        return {}
    rows = [(*r.measured_s, r.output_tokens) for r in requests if r.measured_s]
    return {
        "ttft_s": [first_s for first_s, _, _ in rows],
        "tpot_s": [(last_s - first_s) / (n - 1) if n > 1 else None for first_s, last_s, n in rows],
        "latency_s": [last_s for _, last_s, _ in rows],
    }


def comparison(
    summary: dict[str, Any], times_s: dict[str, list[Any]], first: int
) -> dict[str, Any]:
    measured = latency(times_s, first)
    errors = {
        name: {
            key: summary[name][key] / value - 1 if value else None for key, value in values.items()
        }
        for name, values in measured.items()
    }
    return {"measured": measured, "prediction_error": errors}
