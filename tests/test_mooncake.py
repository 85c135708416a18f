"""Figures that other simulators, or a per-block model, give for a public trace."""

import pytest

import kvsim
from tests.conftest import ROOT
from tests.rows import ONE_ENDLESS_TIER, UNLIMITED_TIERS

INSTANT = {"timing": "instant", "engine.page_tokens": 512}


@pytest.mark.parametrize(("workers", "hit_rate"), [(1, 0.3734), (8, 0.1390)])
def test_an_endless_cache_behind_round_robin(mooncake, workers, hit_rate):
    summary = kvsim.run(
        INSTANT,
        trace=mooncake,
        rules="vllm",
        tiers=ONE_ENDLESS_TIER,
        workers=workers,
        router="round_robin",
    ).summary
    totals = (summary["requests"], summary["prompt_tokens"], summary["output_tokens"])
    assert totals == (12_031, 144_793_823, 4_122_048)
    assert round(summary["hit_rate"], 4) == hit_rate


def test_the_default_ttls_split_the_hits_between_vram_and_ssd(mooncake):
    summary = kvsim.run(INSTANT, trace=mooncake, tiers=UNLIMITED_TIERS, workers=1).summary
    assert summary["hit_rate_by_tier"] == pytest.approx({"vram": 0.2708, "ssd": 0.0759}, abs=5e-5)


@pytest.mark.parametrize("page_tokens", [16, 512])
def test_eight_engines_under_memory_pressure(mooncake, page_tokens):
    config = ROOT / "configs" / "vllm-vram-only.yaml"
    summary = kvsim.run(config, {"engine.page_tokens": page_tokens}, trace=mooncake).summary
    assert summary["hit_rate"] == pytest.approx(0.0609, abs=0.002)
    assert not summary["overloaded"]


def test_the_default_run_explains_every_token_and_says_what_it_cannot_test(mooncake):
    summary = kvsim.run(trace=mooncake).summary
    assert sum(summary["missed_tokens"].values()) + summary["cache_read_tokens"] == 144_793_823
    assert any("too short to test ssd's TTL" in note for note in summary["notes"])
