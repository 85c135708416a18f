"""`kvsim plan`: its curves equal replays, and its choice meets the targets."""

from itertools import pairwise
from math import inf

import msgspec
import pytest

import kvsim
from kvsim.plans.clairvoyant import clairvoyant_tokens
from kvsim.plans.curves import one_pass
from kvsim.sim.setup import RouterSpec, TierSpec
from kvsim.views.plan import plan_document
from tests.browser import opened
from tests.rows import ONE_ENDLESS_TIER, mooncake_row
from tests.scenarios import replay, to_requests
from tests.test_against_reference import scenario
from tests.test_cli import command
from tests.test_report import assert_legible

SMALL = {"trace": "document_qa", "trace.sessions": 300, "trace.duration": "40s", "workers": 2}


def test_curves_equal_separate_replays_and_stay_under_the_bound():
    for seed in range(200):
        prompts, setup = scenario(seed, timed=False)
        if setup.book.name == "anthropic":
            continue
        for prompt in prompts:
            prompt.breakpoints = [(end, inf) for end, _ in prompt.breakpoints]
        setup = msgspec.structs.replace(setup, router=RouterSpec("round_robin"))
        requests, workers = (
            to_requests(prompts, setup),
            [n % setup.workers for n in range(len(prompts))],
        )
        least = max(-(-(p.size + p.output_tokens) // setup.page_tokens) for p in prompts)
        sizes, ttls_s = [least, least + 1, least + 5, 2 * least + 6], [1, 20, 300]
        curves = one_pass(requests, workers, setup, sizes, ttls_s)
        tiers = [TierSpec("t", size, inf) for size in sizes] + [
            TierSpec("t", inf, t) for t in ttls_s
        ]
        replays = [replay(prompts, msgspec.structs.replace(setup, tiers=[tier])) for tier in tiers]
        assert curves.by_capacity + curves.by_ttl == [sum(r.records.reads[0]) for r in replays], (
            seed
        )
        bounds = clairvoyant_tokens(curves, setup.page_tokens, sizes)
        assert all(bound >= read for bound, read in zip(bounds, curves.by_capacity, strict=True)), (
            seed
        )


def test_the_mooncake_curve_is_the_known_one_and_equals_replays(mooncake):
    settings = {"trace": mooncake, "workers": 1, "rules": "vllm", "engine.page_tokens": 512}
    curve = {
        p["capacity_tokens"] // 512: p["hit_rate"]
        for p in kvsim.plan(settings).summary["by_capacity"]
    }
    assert len(curve) >= 100
    for blocks, known in {1024: 0.046, 8192: 0.192, 32_768: 0.346, 65_536: 0.367}.items():
        tiers = {"vram": {"capacity": f"{blocks * 512} tokens", "ttl": "never"}, "ssd": None}
        replayed = kvsim.run(settings, tiers=tiers, timing="instant").summary["hit_rate"]
        assert curve[blocks] == replayed == pytest.approx(known, abs=0.001)


def test_foresight_keeps_what_lru_cycles_out_and_a_short_trace_is_marked(write_trace):
    rows = [mooncake_row(n, range(100 * (n % 3), 100 * (n % 3) + 16)) for n in range(30)]
    summary = kvsim.plan(trace=write_trace(rows), workers=1).summary
    two_prompts = summary["by_capacity"][0]
    assert (two_prompts["hit_rate"], summary["ceiling_hit_rate"]) == (0, 0.9)
    assert two_prompts["clairvoyant_hit_rate"] == 18 / 30
    assert [p["ttl_s"] for p in summary["by_ttl"] if p["tested"]][-1] == 20


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plan")
    return kvsim.plan(SMALL, targets={"hit_rate": "75%", "ttft_p99": "1.5s"}, out=folder), folder


def test_the_choice_meets_the_targets_in_a_replay_and_one_worker_fewer_does_not(planned):
    summary = planned[0].summary
    best = summary["best"]
    again = kvsim.run(SMALL, best["settings"]).summary
    assert again["hit_rate"] == best["hit_rate"] >= 0.75 and again["ttft_s"]["p99"] <= 1.5
    fewer = kvsim.run(SMALL, workers=best["settings"]["workers"] - 1).summary
    assert fewer["ttft_s"]["p99"] > 1.5
    costs = [trial["usd_per_hour"] for trial in (best, *summary["runners_up"])]
    assert (
        len(costs) > 1 and all(a <= b for a, b in pairwise(costs)) and len(summary["trials"]) < 45
    )


def test_the_highest_rate_keeps_the_target_and_a_higher_one_does_not(planned):
    rate = planned[0].summary["max_rate"]["trace.rate"]
    kept, lost = (
        kvsim.run(SMALL, {"trace.rate": r}).summary["ttft_s"]["p99"] for r in (rate, 1.5 * rate)
    )
    assert kept <= 1.5 < lost


@pytest.mark.parametrize(
    ("target", "binds"),
    [("hit_rate=0.999", "Hit rate binds"), ("ttft_p99=10ms", "Time to first token binds")],
)
def test_an_impossible_target_says_what_binds(target, binds):
    done = command("plan", "--set", "trace.sessions=5", "--set", f"targets.{target}")
    assert binds in done.stdout, done.stderr


def test_a_plans_page_leads_with_the_choice(planned):
    plan, folder = planned
    for picture in (kvsim.plot.capacity_curve, kvsim.plot.ttl_curve, kvsim.plot.frontier):
        assert_legible(picture(kvsim.load_plan(folder)))
    with opened(kvsim.report(folder)) as page:
        assert page.find_element("tag name", "h1").text == plan_document(plan).findings[0]


def test_with_vram_alone_workers_are_added_until_they_hold_enough():
    settings = {"trace": "chat", "trace.sessions": 300, "trace.duration": "10m", "workers": 1}
    tiers = {"vram": {"capacity": "30k tokens"}, "ssd": None}
    best = kvsim.plan(settings, tiers=tiers, targets={"hit_rate": 0.8}).summary["best"]
    fewer = best["settings"] | {"workers": best["settings"]["workers"] - 1}
    assert (
        best["hit_rate"] >= 0.8 > kvsim.run(settings, {"tiers": tiers}, fewer).summary["hit_rate"]
    )
    assert best["settings"]["workers"] > 3


@pytest.mark.parametrize("workers", [1, 2, 3])
@pytest.mark.parametrize("router", ["sticky", "round_robin", "random", "cache_aware"])
def test_curves_follow_a_blind_router_and_take_any_other_for_sticky(router, workers):
    settings = {"trace": "chat", "trace.sessions": 30, "trace.rate": 2, "workers": workers}
    settings |= {"router.ttl": "1m", "timing": "instant", "tiers": ONE_ENDLESS_TIER}
    plan, watches = kvsim.plan(settings, router=router).summary, router == "cache_aware"
    run = kvsim.run(settings, router="sticky" if watches else router).summary
    assert plan["ceiling_hit_rate"] == run["hit_rate"]
    assert any("assume sticky" in note for note in plan["notes"]) == (watches and workers > 1)
