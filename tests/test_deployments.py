"""Write policies, loads, closed loops, scaling, costs, and a user's own classes."""

from random import Random

import msgspec
import pytest

import kvsim
from kvsim.cache.eviction import Policy
from tests.conftest import ROOT
from tests.rows import block, column, missed, mooncake_row, reads, row
from tests.scenarios import replay
from tests.test_against_reference import outcomes, scenario

TOKEN_BYTES = 131_072
RETURNING = [mooncake_row(0, range(20)), mooncake_row(400, range(39))]


@pytest.mark.parametrize("timing", ["engine", "instant"])
@pytest.mark.parametrize(
    ("policy", "tokens"), [("write_back", 0), ("write_through", 2048), ("second_use", 1024)]
)
def test_what_each_write_policy_spills(run_rows, policy, tokens, timing):
    rows = [mooncake_row(0, [1, 2]), mooncake_row(9, [1, 2, 3]), mooncake_row(20, [4], output=900)]
    summary = run_rows(rows, {"engine.write_policy": policy}, timing=timing).summary
    assert summary["tiers"]["ssd"]["spilled_bytes"] == tokens * TOKEN_BYTES


@pytest.mark.parametrize(("bandwidth", "read"), [("20GB/s", 10_240), ("1GB/s", 0)])
def test_a_hit_is_loaded_or_computed_whichever_is_sooner(run_rows, bandwidth, read):
    slow = {"tiers.ssd.read_bandwidth": bandwidth}
    chosen, always = (
        run_rows(RETURNING, slow, {"engine.load": "if_sooner"}),
        run_rows(RETURNING, slow),
    )
    assert (reads(chosen)[1], missed(chosen).get("recomputed", 0)) == (read, 10_240 - read)
    assert chosen.rows[1]["ttft_s"] <= always.rows[1]["ttft_s"]


def test_an_overlapped_load_takes_the_longer_of_load_and_prefill(run_rows):
    def ttft_s(bandwidth, overlap):
        settings = {"tiers.ssd.read_bandwidth": bandwidth, "engine.overlap_loads": overlap}
        return run_rows(RETURNING, settings).rows[1]["ttft_s"]

    assert ttft_s("1GB/s", True) == pytest.approx(10_240 * TOKEN_BYTES / 1e9, abs=1e-3)
    assert ttft_s("20GB/s", True) == pytest.approx(ttft_s("unlimited", False), abs=1e-3)


@pytest.mark.parametrize("timing", ["engine", "instant"])
def test_in_a_closed_loop_a_turn_waits_for_the_one_before(run_rows, timing):
    turns = [row(t, block("a", 600, True), output=500, session="s", think_s=7) for t in (0, 1, 2)]
    result = run_rows([*turns, row(9, block("b", 9))], {"trace.loop": "closed"}, timing=timing)
    mine = [r for r in result.rows if r["session"]]
    ends_s = [r["arrival_s"] + (r["latency_s"] or 0) for r in mine]
    assert [r["arrival_s"] for r in mine[1:]] == pytest.approx([end_s + 7 for end_s in ends_s[:2]])
    assert (
        column(result, "arrival_s") == sorted(column(result, "arrival_s")) and len(result.rows) == 4
    )


def test_rate_shrinks_time_and_scale_adds_sessions_without_sharing(run_rows):
    assert column(run_rows(RETURNING, {"trace.rate": 4}), "arrival_s") == [0, 100]
    settings = {"trace": "chat", "trace.sessions": 200, "timing": "instant", "workers": 1}
    settings["tiers.vram.capacity"] = "unlimited"
    one, three, half = (kvsim.run(settings, {"trace.scale": n}).summary for n in (1, 3, 0.5))
    assert three["missed_tokens"] == {cause: 3 * n for cause, n in one["missed_tokens"].items()}
    assert half["requests"] / one["requests"] == pytest.approx(0.5, abs=0.1)
    assert half["hit_rate"] == pytest.approx(one["hit_rate"], abs=0.04)


def test_wear_and_rent_follow_from_bytes_hours_and_prices(run_rows):
    tiers = {"ssd": {"capacity": "10GB", "usd_per_gb_month": 7.3}}
    rows = [mooncake_row(0, range(20)), mooncake_row(3600, [99])]
    summary = run_rows(rows, tiers=tiers, timing="instant", gpu_hourly_usd=2).summary
    assert summary["tiers"]["ssd"]["written_bytes_per_day"] == 24 * 10_240 * TOKEN_BYTES
    assert "against an endurance of 3" in str(summary["notes"])
    assert summary["hardware_usd_per_million_tokens"] == pytest.approx(2.1 / 0.010754, 1e-3)


@pytest.mark.parametrize("name", ["vllm", "lmcache", "sglang-hicache"])
def test_shipped_deployments_have_no_ttl(name):
    summary = kvsim.run(ROOT / "configs" / f"{name}.yaml", {"trace.sessions": 10}).summary
    assert summary["hit_rate"] > 0.9 and not summary["missed_tokens"]["expired"]


def test_routers_spread_new_prompts_and_follow_their_prefixes(run_rows):
    small = {"vram": {"capacity": "2048 tokens", "ttl": "never"}, "ssd": None}
    prompts = [[1, 2], [3, 4], [1, 2, 5], [3, 4, 6]]
    rows = [mooncake_row(9 * n, ids) for n, ids in enumerate(prompts)]
    for router in ("approximate", "soonest"):
        result = run_rows(rows, router=router, workers=2, tiers=small)
        assert (column(result, "worker"), reads(result)) == ([0, 1, 0, 1], [0, 0, 1024, 1024])


def test_a_users_router_and_eviction_policy_are_named_in_the_config(tmp_path, write_trace):
    (tmp_path / "mine.py").write_text(
        "class Last:\n"
        "    def __init__(self, workers): self.number = len(workers) - 1\n"
        "    def route(self, request, now_s): return self.number\n"
        "class KeepFirst:\n"
        "    def rank(self, request, now_s): return -now_s\n"
    )
    (tmp_path / "c.yaml").write_text("router: mine.py:Last\neviction: mine.py:KeepFirst")
    trace = write_trace([mooncake_row(9 * n, [n % 3]) for n in range(4)])
    settings = {"trace": trace, "tiers": {"vram": {"capacity": "1024 tokens"}, "ssd": None}}
    result = kvsim.run(tmp_path / "c.yaml", settings)
    assert (column(result, "worker"), reads(result)) == ([7] * 4, [0, 0, 0, 512])
    assert reads(kvsim.run(tmp_path / "c.yaml", settings, eviction="lru")) == [0] * 4
    with pytest.raises(kvsim.InputError, match="no class Gone"):
        kvsim.run(router=f"{tmp_path}/mine.py:Gone")


OPTIONS = """
class Fixed:
    def __init__(self, workers, to, names):
        assert names == {"a": [1.5, True, "x"], "b": 2}
        self.to = to
        fields = ["load_tokens", "prefill_s", "would_read"]
        assert [name for name in dir(workers[0]) if name[0] != "_"] == fields

    def route(self, request, now_s):
        fields = ["model", "output_tokens", "prompt_tokens", "session", "workspace"]
        assert [name for name in dir(request) if name[0] != "_"] == fields
        return self.to

class Signed:
    def __init__(self, sign=1):
        self.sign = sign

    def rank(self, request, now_s):
        return self.sign * now_s
"""


def test_plug_ins_take_options_and_see_only_the_documented_interface(tmp_path, write_trace):
    (tmp_path / "mine.py").write_text(OPTIONS)
    (config := tmp_path / "c.yaml").write_text(
        "router: {name: mine.py:Fixed, options: {to: 1, names: {a: [1.5, true, x]}}}\n"
        "eviction: {name: mine.py:Signed, options: {sign: -1}}\n"
        "tiers: {vram: {capacity: 1024 tokens}, ssd: null}"
    )
    settings = {"trace": write_trace([mooncake_row(9 * n, [n % 3]) for n in range(4)])}
    settings |= {"router.options.to": "3", "router.options.names.b": 2}
    result = kvsim.run(config, settings)
    assert (column(result, "worker"), reads(result)) == ([3] * 4, [0, 0, 0, 512])
    assert kvsim.run(result.summary["config"]).rows == result.rows
    assert reads(kvsim.run(config, settings, {"eviction.options.sign": 1})) == [0] * 4
    for change in ({"eviction.options.sing": 1}, {"eviction": "lru"}, {"router": "sticky"}):
        with pytest.raises(kvsim.InputError, match=r"options: .* cannot take them"):
            kvsim.run(config, settings, change)


def test_ranks_in_order_of_use_give_lru_and_any_ranks_keep_a_tier_sound():
    class InOrder(Policy):
        uses = 0

        def rank(self, request, now_s):
            self.uses += 1
            return self.uses

    class Arbitrary(Random, Policy):
        def rank(self, request, now_s):
            return self.choice([0, 1, now_s])

    for seed in range(200):
        prompts, setup = scenario(seed)
        plain = replay(prompts, setup).records
        if not any(plain.preemptions):
            ranked = replay(prompts, msgspec.structs.replace(setup, eviction=InOrder))
            assert outcomes(ranked.records) == outcomes(plain), seed
        done = replay(prompts, msgspec.structs.replace(setup, eviction=lambda: Arbitrary(1)), True)
        for tier in (tier for level in done.fleet.cache.tiers for tier in level):
            reachable = {
                s
                for r in done.records.requests
                for s, start, _ in r.path
                if tier.depth(r.path) > start
            }
            assert {strand for strand in tier._holdings if strand >= 0} == reachable, seed


def test_the_shipped_policies_beat_sticky_lru_on_the_half_that_they_were_not_tuned_on(
    mooncake, tmp_path
):
    (tmp_path / "half.jsonl").write_text("".join(mooncake.read_text().splitlines(True)[6015:]))
    settings = {"trace": tmp_path / "half.jsonl", "workers": 4}
    plain, better = (
        kvsim.run(ROOT / "configs/vllm-vram-only.yaml", settings, router=r, eviction=e).summary
        for r, e in (("sticky", "lru"), ("soonest", "likely_reuse"))
    )
    assert better["hit_rate"] > plain["hit_rate"]
    assert better["ttft_s"]["mean"] < 0.8 * plain["ttft_s"]["mean"]
