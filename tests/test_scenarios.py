"""The ready scenarios show what their files say that they show."""

import kvsim
from tests.conftest import ROOT
from tests.rows import reads

FOLDER = ROOT / "configs" / "scenarios"


def run(name):
    return kvsim.run(FOLDER / f"{name}.yaml")


def variants(name, out):
    return kvsim.sweep(FOLDER / f"{name}.yaml", out=out, jobs=1).points.to_dict("records")


def test_a_long_session_passes_99_percent():
    result = run("long-session")
    assert result.rows[-1]["prompt_tokens"] == 150_000 and result.summary["hit_rate"] > 0.99


def test_a_timestamp_misses_everything_until_it_is_moved(tmp_path):
    before, after = variants("timestamp", tmp_path)
    assert (before["cache_read_tokens"], after["cache_read_tokens"]) == (0, 19 * 10_000)
    assert before["missed_prefix_changed_tokens"] == 19 * 10_000


def test_a_second_breakpoint_cures_look_back_overflow(tmp_path):
    one, two = variants("look-back", tmp_path)
    assert one["cache_read_tokens"] == two["missed_lookback_tokens"] == 0
    assert one["missed_lookback_tokens"] == two["cache_read_tokens"] > 0


def test_parallel_requests_all_write_unless_one_goes_first(tmp_path):
    cold, warmed = variants("parallel", tmp_path)
    assert (cold["cache_write_tokens"], warmed["cache_write_tokens"]) == (100_000, 10_000)


def test_sparse_traffic_is_cheapest_with_an_hour_and_then_with_pings(tmp_path):
    short, hour, pings = variants("sparse", tmp_path)
    assert hour["cost_usd"] < pings["cost_usd"] < short["uncached_cost_usd"] < short["cost_usd"]


def test_a_deploy_rewrites_every_open_conversation():
    after = [row for row in run("deploy").rows if 300 <= row["arrival_s"] < 360]
    assert [row["cache_write_tokens"] for row in after] == [22_000, *[12_000] * 4]


def test_each_workspace_writes_for_itself(tmp_path):
    two, one = variants("workspaces", tmp_path)
    assert (two["missed_isolated_tokens"], one["missed_isolated_tokens"]) == (10_000, 0)


def test_openai_reads_in_steps_of_128():
    assert reads(run("openai-steps"))[1::2] == [0, 1024, 1024, 1152, 1408]
