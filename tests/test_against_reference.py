"""Strands and stretches are shortcuts: they must give the answers of the plain model."""

from collections import Counter, defaultdict
from math import inf
from random import Random

import msgspec
import pytest

from kvsim.cache.eviction.likely_reuse import LikelyReuse
from kvsim.prefix.uses import Uses
from kvsim.request_table import RequestTable
from kvsim.sim.setup import RouterSpec
from tests.reference import policies
from tests.reference.fleet import Fleet
from tests.scenarios import random_prompts, random_setup, replay, to_requests, varied

SEEDS = range(400)


def scenario(seed, vary=False, **options):
    random = Random(seed)
    prompts = random_prompts(random)
    setup = random_setup(random, prompts, **options)
    return prompts, varied(random, prompts, setup) if vary else setup


def moved_pages(fleet):
    return [
        [(fleet.spilled_pages[t], fleet.loaded_pages[t]) for t in ts] for ts in fleet.cache.tiers
    ]


def outcomes(records):
    return [
        (
            records.workers[row],
            [column[row] for column in records.reads],
            {ttl_s: column[row] for ttl_s, column in records.writes.items() if column[row]},
            records.first_tokens_s[row],
            records.finishes_s[row],
            records.preemptions[row],
        )
        for row in range(len(records.requests))
    ]


def misses(records):
    rows = zip(*records.missed.values(), strict=True)
    return [{c: n for c, n in zip(records.missed, row, strict=True) if n} for row in rows]


def check_against_reference(seed, vary):
    prompts, setup = scenario(seed, vary)
    fast, plain = replay(prompts, setup, checked=True), Fleet(setup)
    expected = [
        (j.worker, j.read_by_tier, dict(j.written), j.first_token_s, j.finish_s, j.preemptions)
        for j in plain.replay(prompts)
    ]
    assert outcomes(fast.records) == expected, seed
    assert moved_pages(fast.fleet) == [
        [(tier.spilled_pages, tier.loaded_pages) for tier in level] for level in plain.levels
    ]


@pytest.mark.parametrize("vary", [False, True])
@pytest.mark.parametrize("first_seed", range(0, 600, 50))
def test_reads_writes_times_and_bytes_equal_the_plain_models(first_seed, vary, monkeypatch):
    # Samples settle every worker, which would hide anything else that fails to.
    monkeypatch.setattr("kvsim.sim.sampler._STEPS_S", [1e9] if first_seed % 200 else [1])
    for seed in range(first_seed, first_seed + 50):
        check_against_reference(seed, vary)


def test_likely_reuse_gives_the_plain_models_ranks():
    for seed in SEEDS:
        prompts, setup = scenario(seed)
        fast, plain = LikelyReuse(), policies.LikelyReuse()
        for request, prompt in zip(to_requests(prompts, setup), prompts, strict=True):
            assert fast.rank(request, prompt.arrival_s) == plain.rank(prompt, prompt.arrival_s)


def test_scenarios_reach_every_mechanism():
    seen = Counter()
    for seed in SEEDS:
        prompts, setup = scenario(seed)
        records = replay(prompts, setup).records
        seen.update(cause for missed in misses(records) for cause in missed)
        seen.update(level for level, column in enumerate(records.reads) for n in column if n)
        seen.update(["preempted"] * sum(records.preemptions))
    assert len(seen) == 12 + 3 + 1
    assert min(seen.values()) >= 10


@pytest.mark.parametrize(
    "field",
    [
        "eviction",
        "write_policy",
        "closed_loop",
        "offloads_replies",
        "loads_if_sooner",
        "overlaps_loads",
    ],
)
def test_scenarios_are_changed_by_every_policy(field):
    def result(prompts, setup):
        done = replay(prompts, setup)
        return outcomes(done.records), moved_pages(done.fleet)

    def is_changed(seed):
        (prompts, setup), usual = scenario(seed, vary=True), getattr(scenario(seed)[1], field)
        plain = msgspec.structs.replace(setup, **{field: usual})
        return setup != plain and result(prompts, setup) != result(prompts, plain)

    assert sum(map(is_changed, SEEDS)) >= 5


def test_miss_causes_sum_to_the_tokens_not_read():
    for seed in SEEDS:
        records = replay(*scenario(seed)).records
        for row, missed in enumerate(misses(records)):
            read = sum(column[row] for column in records.reads)
            assert sum(missed.values()) == records.requests.prompt_tokens[row] - read
            assert all(tokens > 0 for tokens in missed.values())


def test_a_cause_is_not_named_where_it_cannot_occur():
    for seed in SEEDS:
        prompts, setup = scenario(seed, roomy=True)
        causes = {cause for missed in misses(replay(prompts, setup).records) for cause in missed}
        assert "evicted" not in causes, seed
        assert setup.workers > 1 or "other_worker" not in causes, seed
        assert setup.step_time or "in_flight" not in causes, seed


def test_all_memory_is_released_at_the_end():
    for seed in SEEDS:
        for vram in replay(*scenario(seed, vary=True)).fleet.cache.tiers[0]:
            assert (vram.reserved_pages, vram.free_pages) == (0, vram.capacity_pages)


@pytest.mark.parametrize("router", ["sticky", "approximate", "soonest"])
def test_forgetting_dead_strands_changes_nothing(monkeypatch, router):
    def replays():
        for seed in SEEDS:
            prompts, setup = scenario(seed)
            policy = LikelyReuse if seed % 2 else None
            setup = msgspec.structs.replace(setup, router=RouterSpec(router), eviction=policy)
            records = replay(prompts, setup).records
            yield outcomes(records), misses(records)

    forgetful = list(replays())
    monkeypatch.setattr(RequestTable, "uses", lambda _: Uses(defaultdict(lambda: inf)))
    assert list(replays()) == forgetful


@pytest.mark.parametrize("router", ["sticky", "cache_aware", "least_loaded"])
def test_cutting_a_trace_short_changes_no_earlier_decision(router):
    """The shorter trace is also cut into other strands, so this shows that layout is harmless."""
    for seed in SEEDS:
        prompts, setup = scenario(seed, timed=False)
        setup = msgspec.structs.replace(setup, router=RouterSpec(router))
        whole, half = replay(prompts, setup), replay(prompts[: len(prompts) // 2], setup)
        for view in (outcomes, misses):
            assert view(half.records) == view(whole.records)[: len(prompts) // 2], seed
