"""Figures and choices that people spend money on."""

import sys

import pytest

import kvsim
from tests.conftest import CASES, ROOT
from tests.rows import block, mooncake_row, reads, row
from tests.test_cli import command

LATENT = {
    "trace": CASES / "two-turns.jsonl",
    "model": "deepseek-v3",
    "gpu": "h200",
    "gpus_per_worker": 8,
    "workers": 1,
    "tiers.host.capacity": "100GB",
    "engine.write_policy": "write_through",
}


@pytest.mark.parametrize("copies", [1, 8])
def test_lower_tiers_hold_one_copy_of_latent_kv_unless_told_otherwise(copies):
    result = kvsim.run(LATENT, {"engine.offload_every_copy": copies > 1})
    vram, host, _ = result.summary["tiers"].values()
    assert vram["capacity_bytes"] == vram["capacity_tokens"] * 70_272 * 8
    assert host["capacity_tokens"] == 100e9 // (16 * 70_272 * copies) * 16
    assert host["spilled_bytes"] == 2560 * 70_272 * copies
    assert result.steps["used_host_bytes"].max() == host["spilled_bytes"]


def test_lower_tiers_hold_one_copy_of_kv_heads_that_gpus_replicate():
    tiers = kvsim.run(LATENT, model="llama-3.1-8b", gpus_per_worker=16).summary["tiers"].values()
    assert [t["capacity_bytes"] / t["capacity_tokens"] for t in tiers] == [2**18, 2**17, 2**17]


def test_likely_reuse_loses_nothing_where_lru_loses_nothing(mooncake):
    summary = kvsim.run(trace=mooncake, eviction="likely_reuse").summary
    assert (round(summary["hit_rate"], 3), summary["missed_tokens"]["evicted"]) == (0.347, 0)


def test_a_queue_that_drains_in_the_end_is_overload_and_leads_the_output(write_trace, tmp_path):
    burst = [mooncake_row(0, range(20 * n, 20 * n + 20)) for n in range(400)]
    trace = write_trace([*burst, *(mooncake_row(4000 + n, [n]) for n in range(200))])
    done = command("run", "--trace", trace, "--set", "workers=1", "--out", tmp_path / "out")
    assert done.stdout.startswith("Overloaded: requests wait")
    assert '<h1 class="alarm">Overloaded' in kvsim.report(tmp_path / "out").read_text()
    assert not kvsim.run(trace=trace, workers=8).summary["overloaded"]


def test_waiting_behind_one_long_prompt_is_no_overload(run_rows):
    rows = [mooncake_row(600 * (n // 2), range(1000 * n, 1000 * n + 700)) for n in range(20)]
    summary = run_rows(rows).summary
    assert summary["queue_s"]["p99"] > 30 and not summary["overloaded"]


def test_plan_chooses_a_fleet_that_keeps_up_without_a_latency_target():
    best = kvsim.plan(gpu="l40s", targets={"hit_rate": 0.9}).summary["best"]
    assert best["settings"]["workers"] > 1 and best["ttft_p99_s"] < 60


def test_a_sweeps_headline_chooses_no_overloaded_point(tmp_path):
    settings = ("--set", "gpu=l40s", "--set", "sweep.workers=1,8", "--jobs", 1, "--out", tmp_path)
    text = command("sweep", *settings).stdout
    assert text.startswith("Overloaded at 1 of 2 set-ups") and "workers=8 gives" in text


def test_every_trial_of_a_plan_leaves_out_the_same_warm_up():
    settings = {"trace": "chat", "trace.sessions": 50, "warmup": "10m"}
    plan = kvsim.plan(settings, targets={"ttft_p99": "2s"}).summary
    trials = [t["settings"] for t in plan["trials"] if "trace.rate" in t["settings"]]
    counts = {kvsim.run(settings, changes).summary["warmup_requests"] for changes in [{}, *trials]}
    assert plan["max_rate"]["trace.rate"] > 100 and len(counts) == 1 and 0 not in counts


def test_think_times_shrink_with_the_rate(run_rows):
    rows = [row(0, block("a", 9), session="a"), row(999, block("a", 9), session="a", think_s=50)]
    closed = {"trace.loop": "closed", "trace.rate": 10}
    assert run_rows(rows, closed, timing="instant").summary["trace_span_s"] == 5


def test_a_run_prices_service_tiers_as_an_audit_does():
    path = CASES / "flex.jsonl"
    for result in (kvsim.run(trace=path), kvsim.audit(path)):
        assert result.summary["cost_usd"] == pytest.approx(0.005625)


@pytest.mark.parametrize("call", [kvsim.run, kvsim.plan])
def test_prompts_past_the_models_context_are_served_and_counted(call):
    summary = call(trace=CASES / "long.jsonl").summary
    assert summary["prompt_tokens"] == 300_000
    assert any("1 of 1 requests" in n and "131,072" in n for n in summary["notes"])


def test_under_lmcache_replies_stay_in_vram_alone(write_trace):
    question, reply = block("q", 1024), block("r", 513, role="assistant")
    turns = [row(0, question, output=513), row(100, question, reply, block("q2", 9))]
    config, tiny = ROOT / "configs" / "lmcache.yaml", {"tiers.vram.capacity": "2048 tokens"}
    kept = kvsim.run(config, tiny, trace=write_trace(turns), workers=1)
    crowded = write_trace([*turns, row(50, block("other", 2048))])
    assert (reads(kept)[-1], reads(kvsim.run(config, tiny, trace=crowded, workers=1))[-1]) == (
        1536,
        1024,
    )


@pytest.mark.parametrize("name", ["pick:Pick", "outer:Pick", "outer.py:Pick"])
def test_a_sweep_notices_an_edit_to_any_module_of_a_plug_in(tmp_path, monkeypatch, name):
    code = """
class Pick:
    def __init__(self, workers):
        self.calls = 0

    def route(self, request, now_s):
        self.calls += 1
        return {}
"""
    for module in ("pick", "outer"):
        sys.modules.pop(module, None)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "outer.py").write_text("from pick import Pick")

    def sweep(choice, **options):
        (tmp_path / "pick.py").write_text(code.format(choice))
        settings = {"trace": CASES / "two-turns.jsonl", "sweep.workers": [2], "router": name}
        return round(kvsim.sweep(settings, jobs=1, out="out", **options).points["hit_rate"][0], 3)

    assert sweep(0) == sweep(0) == 0.444
    with pytest.raises(kvsim.InputError, match="plug-in"):
        sweep("self.calls % 2")
    assert sweep("self.calls % 2", overwrite=True) == 0
