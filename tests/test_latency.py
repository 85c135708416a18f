"""Latency against real vLLM runs, and models from their config.json."""

import json
import shutil

import pytest

import kvsim
from kvsim.config.model_files import find_model
from tests.rows import mooncake_row
from tests.test_report import assert_legible

RUNS = ["RTX4090/Llama-3.1-8B", "RTXPRO6000/Qwen3-32B"]


@pytest.mark.parametrize("name", RUNS)
def test_operator_timings_predict_a_real_run_within_5_percent(public_data, tmp_path, name):
    run = public_data("vllm-runs") / name
    kvsim.calibrate(tmp_path / "gpu.json", profile=run / "profile")
    result = kvsim.run(trace=run / "workload.jsonl", gpu=tmp_path / "gpu.json")
    errors = result.summary["prediction_error"]
    assert all(
        abs(errors[k][s]) < 0.05 for k in ("ttft_s", "tpot_s") for s in ("mean", "p50", "p99")
    )
    assert "operator timings" in result.summary["basis"]["latency"]
    assert_legible(kvsim.plot.latency(result))
    # The prediction owes nothing to the measurements.
    for file in ("workload.jsonl", "meta.json"):
        shutil.copy(run / file, tmp_path)
    blind = kvsim.run(trace=tmp_path / "workload.jsonl", gpu=tmp_path / "gpu.json").summary
    assert "measured" not in blind and blind["ttft_s"] == result.summary["ttft_s"]


def test_a_run_brings_its_settings_and_the_users_own_win(public_data):
    run = public_data("vllm-runs") / RUNS[0]
    summary = kvsim.run({"engine.max_sequences": 7}, trace=run / "requests.jsonl").summary
    assert summary["measured"]["ttft_s"]["mean"] == pytest.approx(65.457, abs=1e-3)
    assert summary["tiers"]["vram"]["capacity_tokens"] == 41_408
    assert [summary["config"]["engine"][f"max_{key}"] for key in ("batch_tokens", "sequences")] == [
        2048,
        7,
    ]


def test_a_broken_profile_names_its_line(public_data, tmp_path):
    shutil.copytree(
        public_data("vllm-runs") / RUNS[0] / "profile",
        tmp_path / "p",
        copy_function=shutil.copyfile,
    )
    (tmp_path / "p/tp1/dense.csv").write_text("layer,tokens,time_us\na,1,2\na,2,slow\n")
    with pytest.raises(kvsim.InputError, match=r"dense\.csv:3: "):
        kvsim.calibrate(profile=tmp_path / "p")


@pytest.mark.parametrize(
    ("name", "billions", "active_billions", "kv_bytes"),
    [
        ("llama-3.1-70b", 70.6, 69.5, 327_680),
        ("qwen3-32b", 32.8, 32.0, 262_144),
        ("deepseek-v3", 671, 36.6, 70_272),
        ("gpt-oss-120b", 116.8, 5.1, 36_864),
    ],
)
def test_presets_have_their_published_sizes(name, billions, active_billions, kv_bytes):
    model = find_model(name)
    used = model.dense_parameters + model.head_parameters
    assert (used + model.head_parameters + model.expert_parameters) / 1e9 == pytest.approx(
        billions, 0.01
    )
    assert (used + model.expert_parameters * model.expert_share) / 1e9 == pytest.approx(
        active_billions, 0.02
    )
    assert model.kv_bytes_per_token(1) == kv_bytes


DEEPSEEK = {
    **{
        "num_hidden_layers": 61,
        "hidden_size": 7168,
        "intermediate_size": 18432,
        "vocab_size": 129280,
    },
    **{
        "num_attention_heads": 128,
        "v_head_dim": 128,
        "quantization_config": {"quant_method": "fp8"},
    },
    **{
        "kv_lora_rank": 512,
        "q_lora_rank": 1536,
        "qk_rope_head_dim": 64,
        "first_k_dense_replace": 3,
    },
    **{
        "n_routed_experts": 256,
        "num_experts_per_tok": 8,
        "n_shared_experts": 1,
        "moe_intermediate_size": 2048,
    },
}
GPT_OSS = {
    **{
        "num_hidden_layers": 36,
        "hidden_size": 2880,
        "intermediate_size": 2880,
        "vocab_size": 201088,
    },
    **{"num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128},
    **{"layer_types": ["sliding_attention", "full_attention"] * 18, "num_local_experts": 128},
    **{"num_experts_per_tok": 4, "quantization_config": {"quant_method": "mxfp4"}},
}


@pytest.mark.parametrize(("name", "config"), [("deepseek-v3", DEEPSEEK), ("gpt-oss-120b", GPT_OSS)])
def test_a_config_json_gives_the_same_run_as_its_preset(run_rows, tmp_path, name, config):
    (tmp_path / "config.json").write_text(json.dumps(config))
    settings, rows = {"gpu": "b200", "gpus_per_worker": 8}, [mooncake_row(0, range(9), output=50)]
    preset, read = (run_rows(rows, settings, model=model).summary for model in (name, tmp_path))
    assert (read["tpot_s"], read["tiers"]) == (preset["tpot_s"], preset["tiers"])


def test_fp8_kv_doubles_what_vram_holds(run_rows):
    summaries = [
        run_rows([mooncake_row(0, [1])], kv_dtype=dtype).summary for dtype in ("auto", "fp8")
    ]
    usual, small = (summary["tiers"]["vram"]["capacity_tokens"] for summary in summaries)
    assert small == pytest.approx(2 * usual, abs=16)


def test_a_lone_token_reads_only_its_own_experts(run_rows):
    def tpot_s(requests):
        rows = [mooncake_row(0, [n], output=50, tokens=1) for n in range(requests)]
        return run_rows(rows, model="gpt-oss-120b").summary["tpot_s"]["mean"]

    assert tpot_s(100) > 5 * tpot_s(1)
