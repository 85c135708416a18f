"""Where blocks live, for how long, and what moving them costs."""

import pytest

from tests.rows import block, column, missed, mooncake_row, reads, row

KV_BYTES_PER_TOKEN = 131_072


def session(gap_s, mark=True):
    shared = {"tools": [block("tools", 2000)], "system": [block("system", 8000)], "session": "a"}
    reply = block("reply", 3000, role="assistant")
    return [
        row(0, block("first", 500, mark), output=3000, **shared),
        row(gap_s, block("first", 500), reply, block("second", 500, mark), **shared),
    ]


def test_a_session_reads_from_vram_after_4_minutes_ssd_after_6_and_nothing_after_61(run_rows):
    results = [run_rows(session(minutes * 60), workers=8) for minutes in (4, 6, 61)]
    assert [result.rows[0]["cache_write_tokens"] for result in results] == [10_500] * 3
    seconds = [result.rows[1] for result in results]
    assert [(r["prompt_tokens"], r["read_vram_tokens"], r["read_ssd_tokens"]) for r in seconds] == [
        (14_000, 10_500, 0),
        (14_000, 0, 10_500),
        (14_000, 0, 0),
    ]
    assert seconds[0]["ttft_s"] < seconds[1]["ttft_s"] < seconds[2]["ttft_s"]
    assert missed(results[2]) == {"expired": 10_500, "new": 3_500}


def test_a_5m_breakpoint_keeps_blocks_off_the_ssd(run_rows):
    result = run_rows(session(360, "5m"))
    assert reads(result) == [0, 0]
    assert result.summary["tiers"]["ssd"]["spilled_bytes"] == 0
    assert result.summary["unspillable_tokens"] == 10_500 + 14_000


def test_a_hit_in_vram_renews_the_ssd_copy(run_rows):
    result = run_rows([mooncake_row(t, range(2)) for t in (0, 3000, 3200, 6700)])
    assert column(result, "read_ssd_tokens") == [0, 1024, 0, 1024]
    assert result.summary["tiers"]["ssd"]["spilled_bytes"] == 1024 * KV_BYTES_PER_TOKEN


def test_a_load_takes_its_bytes_over_the_bandwidth_plus_the_latency(run_rows):
    rows = [mooncake_row(t, range(20)) for t in (0, 400)]
    result = run_rows(rows, {"tiers.ssd": {"read_bandwidth": "1GB/s", "latency": "50ms"}})
    assert result.rows[1]["queue_s"] == pytest.approx(10_240 * KV_BYTES_PER_TOKEN / 1e9 + 0.05)


@pytest.mark.parametrize(("shared_by", "ratio"), [(1, 1), (2, 2)])
def test_loads_queue_for_a_shared_device(run_rows, shared_by, ratio):
    rows = [mooncake_row(t, range(first, first + 20)) for t in (0, 400) for first in (0, 100)]
    result = run_rows(rows, {"tiers.ssd.shared_by": shared_by}, workers=2, router="round_robin")
    first_s, second_s = column(result, "queue_s")[2:]
    assert second_s == pytest.approx(ratio * first_s, rel=1e-3)
    assert result.summary["tiers"]["ssd"]["devices"] == 2 // shared_by


def test_a_worker_reads_what_another_spilled_to_their_shared_device(run_rows):
    rows = [mooncake_row(t, range(2)) for t in (0, 400)]
    result = run_rows(rows, {"tiers.ssd.shared_by": 2}, workers=2, router="round_robin")
    assert column(result, "read_ssd_tokens") == [0, 1024]


@pytest.mark.parametrize(("bandwidth", "read"), [("3GB/s", 5120), ("1MB/s", 0)])
def test_a_victim_that_has_not_spilled_in_time_is_evicted(run_rows, bandwidth, read):
    firsts = [0, 100, 200, 300, 0]
    rows = [mooncake_row(10 * n, range(first, first + 10)) for n, first in enumerate(firsts)]
    tiers = {"vram": {"capacity": "10240 tokens"}, "ssd": {"write_bandwidth": bandwidth}}
    result = run_rows(rows, tiers=tiers)
    assert result.rows[-1]["read_ssd_tokens"] == read
    assert missed(result).get("evicted", 0) == 5120 - read
    assert any("write_bandwidth" in note for note in result.summary["notes"]) == (not read)


def test_blocks_pass_down_through_three_tiers(run_rows):
    rows = [mooncake_row(t, range(2)) for t in (0, 400, 2400)]
    result = run_rows(rows, tiers={"ssd": {}, "host": {"capacity": "64GB", "ttl": "20m"}})
    assert list(result.summary["read_tokens_by_tier"].items()) == [
        ("vram", 0),
        ("host", 1024),
        ("ssd", 1024),
    ]


def test_eviction_takes_the_tail_of_the_oldest_prompt_first(run_rows):
    rows = [mooncake_row(0, range(4)), mooncake_row(1, [7, 8]), mooncake_row(2, range(4))]
    tiers = {"vram": {"capacity": "2560 tokens"}, "ssd": None}
    assert reads(run_rows(rows, tiers=tiers, timing="instant")) == [0, 0, 1536]


def test_a_block_in_use_outlives_its_ttl(run_rows):
    rows = [mooncake_row(0, range(2), output=3000), mooncake_row(15, range(2))]
    result = run_rows(rows, tiers={"vram": {"ttl": "1s"}, "ssd": None})
    assert reads(result) == [0, 1024]
