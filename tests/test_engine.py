"""Batching, queueing, preemption and step times."""

from random import Random

import pytest
from simpy import Environment

import kvsim
from kvsim import presets
from kvsim.hardware.models import Gpu, Model, free_kv_bytes
from kvsim.sim.alarm import Alarm
from tests.rows import column, mooncake_row


def distinct(count, blocks, output, gap_s=0):
    return [
        mooncake_row(n * gap_s, range(n * blocks, (n + 1) * blocks), output) for n in range(count)
    ]


@pytest.mark.parametrize(
    ("name", "parameters", "kv_bytes"),
    [("llama-3.1-8b", 8.03e9, 128 * 1024), ("llama-3.1-70b", 70.55e9, 320 * 1024)],
)
def test_presets_have_the_published_sizes(name, parameters, kv_bytes):
    model = Model(name, **presets.table("models")[name])
    assert model.weight_bytes / 2 == pytest.approx(parameters, rel=1e-3)
    assert model.kv_bytes_per_token(1) == kv_bytes


def test_auto_capacity_leaves_room_for_weights_and_working_space():
    model = Model("", **presets.table("models")["llama-3.1-8b"])
    gpu = Gpu("", **presets.table("gpus")["h100"])
    assert free_kv_bytes(model, gpu, 1, 8192, 256) == pytest.approx(
        85e9 * 0.9 - 16.06e9 - 2e9, rel=0.01
    )


def test_prefill_time_follows_the_arithmetic_with_attention_quadratic(run_rows):
    for blocks in (16, 200):
        tokens = blocks * 512
        flops = 2 * 6.98e9 * tokens + 2 * 32 * 4096 * tokens**2
        ttft_s = run_rows(distinct(1, blocks, 1)).rows[0]["ttft_s"]
        assert ttft_s == pytest.approx(flops / 500e12, rel=0.08)


def test_a_lone_decode_step_reads_the_weights_once(run_rows):
    tpot_s = run_rows(distinct(1, 1, 100)).rows[0]["tpot_s"]
    assert tpot_s == pytest.approx(15.0e9 / 2.8e12 + 1e-3, rel=0.02)


def test_tensor_parallelism_speeds_a_step_up_by_less_than_its_degree(run_rows):
    one, four = (run_rows(distinct(1, 16, 9), gpus_per_worker=n).rows[0] for n in (1, 4))
    assert 2 < one["ttft_s"] / four["ttft_s"] < 4
    assert 1.5 < one["tpot_s"] / four["tpot_s"] < 4


def test_sequences_decode_together(run_rows):
    alone, batch = (run_rows(distinct(n, 1, 500)).rows[0]["latency_s"] for n in (1, 16))
    assert alone < batch < 1.3 * alone


def test_requests_past_max_sequences_wait_their_turn(run_rows):
    rows = run_rows(distinct(2, 1, 100), engine={"max_sequences": 1}).rows
    assert rows[1]["queue_s"] == rows[0]["latency_s"]


def test_the_latest_request_is_preempted_when_decoding_fills_vram(run_rows):
    result = run_rows(distinct(2, 1, 1000), tiers={"vram": {"capacity": "2048 tokens"}})
    assert column(result, "preemptions") == [0, 1]
    assert result.rows[1]["latency_s"] > 1.4 * result.rows[0]["latency_s"]
    assert result.summary["output_tokens"] == 2000


@pytest.mark.parametrize(("gap_s", "overloaded"), [(0.1, True), (1, False)])
def test_a_queue_that_only_grows_is_reported(run_rows, gap_s, overloaded):
    summary = run_rows(distinct(200, 20, 10, gap_s)).summary
    assert summary["overloaded"] is overloaded
    assert summary["notes"][0].startswith("Overloaded") is overloaded
    assert summary["requests"] == 200


def test_a_request_too_large_for_vram_names_its_line_and_a_fix_that_works(run_rows):
    rows = [mooncake_row(0, range(2)), mooncake_row(1, range(100), output=18)]
    with pytest.raises(kvsim.InputError, match=r"trace.jsonl:2: .*51,217 .*'51232 tokens'"):
        run_rows(rows, gpu="rtx4090")
    assert run_rows(rows, {"tiers.vram.capacity": "51232 tokens"}).summary["requests"] == 2


def test_empty_prompts_and_replies_are_counted(run_rows):
    result = run_rows([mooncake_row(0, [], output=5), mooncake_row(0, [1], output=0)])
    assert (result.summary["requests"], result.summary["output_tokens"]) == (2, 5)
    assert column(result, "tpot_s")[1] is None


def test_alarms_for_one_instant_ring_by_rank_whenever_they_were_set():
    random = Random(0)
    for _ in range(300):
        env, rung, time_s = Environment(), [], random.uniform(1, 2)
        for rank in range(4):
            alarm = Alarm(env, rank, lambda now_s, r=rank, e=env, to=rung: to.append((r, e.now)))
            Alarm(env, 0, lambda _, a=alarm, t=time_s: a.set(t)).set(random.random())
        env.run()
        assert rung == [(rank, time_s) for rank in range(4)]
