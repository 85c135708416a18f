from statistics import fmean, quantiles

import pytest

import kvsim
from tests.rows import column, mooncake_row


def test_the_rows_add_up_to_the_summary():
    result = kvsim.run(trace={"sessions": 20})
    summary = result.summary
    counters = ["cache_read_tokens", "cache_write_tokens", "input_tokens"]
    for name in [*counters, "prompt_tokens", "output_tokens"]:
        assert sum(column(result, name)) == summary[name]
    assert sum(summary[name] for name in counters) == summary["prompt_tokens"]
    for cause, tokens in summary["missed_tokens"].items():
        assert sum(column(result, f"missed_{cause}_tokens")) == tokens
    times_s = column(result, "ttft_s")
    cuts = quantiles(times_s, n=100, method="inclusive")
    expected = {"mean": fmean(times_s), "p50": cuts[49], "p90": cuts[89], "p99": cuts[98]}
    assert summary["ttft_s"] == pytest.approx(expected)


def test_a_warm_up_fills_the_cache_but_is_not_counted(run_rows):
    result = run_rows([mooncake_row(t, [1, 2]) for t in (0, 60, 90)], warmup="1m")
    summary = result.summary
    assert (summary["requests"], summary["warmup_requests"], summary["hit_rate"]) == (2, 1, 1.0)
    assert column(result, "warmup") == [True, False, False]


def test_instant_timing_reports_no_latency(run_rows):
    summary = run_rows([mooncake_row(0, [1])], timing="instant").summary
    assert summary["ttft_s"] == dict.fromkeys(["mean", "p50", "p90", "p99"])


def test_progress_is_reported_as_requests_end():
    calls = []
    result = kvsim.run(timing="instant", progress=lambda *call: calls.append(call))
    assert calls == sorted(set(calls)) != []
    assert {total for _, total in calls} == {result.summary["requests"]}
