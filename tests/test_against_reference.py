"""Strands and stretches are shortcuts: they must give the answers of the plain model."""

from collections import Counter
from random import Random

import msgspec
import pytest

from kvsim.sim.setup import RouterSpec
from tests.reference.fleet import Fleet
from tests.scenarios import random_prompts, random_setup, replay

SEEDS = range(400)


def scenario(seed, **options):
    random = Random(seed)
    prompts = random_prompts(random)
    return prompts, random_setup(random, prompts, **options)


def outcome(job, tiers):
    read = {move.level: move.end - move.start for move in job.usage.reads}
    return (
        job.worker,
        [read.get(level, 0) for level in range(tiers)],
        dict(job.usage.written_by_ttl()),
        job.first_token_s,
        job.finish_s,
        job.preemptions,
    )


def check_against_reference(seed):
    prompts, setup = scenario(seed)
    fast, plain = replay(prompts, setup), Fleet(setup)
    expected = [
        (j.worker, j.read_by_tier, dict(j.written), j.first_token_s, j.finish_s, j.preemptions)
        for j in plain.replay(prompts)
    ]
    assert [outcome(job, len(setup.tiers)) for job in fast.jobs] == expected
    assert [[(k.spilled_bytes, k.loaded_bytes) for k in level] for level in fast.keepers] == [
        [(tier.spilled_pages, tier.loaded_pages) for tier in level] for level in plain.levels
    ]


@pytest.mark.parametrize("first_seed", SEEDS[::50])
def test_reads_writes_times_and_bytes_equal_the_plain_models(first_seed):
    for seed in range(first_seed, first_seed + 50):
        check_against_reference(seed)


def test_scenarios_reach_every_mechanism():
    seen = Counter()
    for seed in SEEDS:
        prompts, setup = scenario(seed)
        for job in replay(prompts, setup).jobs:
            seen.update(job.usage.missed_tokens.keys())
            seen.update(f"read from level {move.level}" for move in job.usage.reads)
            seen.update(["preempted"] * job.preemptions)
    assert len(seen) == 12 + 3 + 1
    assert min(seen.values()) >= 10


def test_miss_causes_sum_to_the_tokens_not_read():
    for seed in SEEDS:
        for job in replay(*scenario(seed)).jobs:
            missed = job.usage.missed_tokens.values()
            assert sum(missed) == job.request.prompt_tokens - job.usage.read_tokens
            assert all(tokens > 0 for tokens in missed)


def test_a_cause_is_not_named_where_it_cannot_occur():
    for seed in SEEDS:
        prompts, setup = scenario(seed, roomy=True)
        causes = {cause for job in replay(prompts, setup).jobs for cause in job.usage.missed_tokens}
        assert "evicted" not in causes, seed
        assert setup.workers > 1 or "other_worker" not in causes, seed
        assert setup.step_time or "in_flight" not in causes, seed


def test_all_memory_is_released_at_the_end():
    for seed in SEEDS:
        for keeper in replay(*scenario(seed)).keepers[0]:
            assert keeper.tier.pinned_pages == keeper.tier.reserved_pages == 0
            assert 0 <= keeper.tier.used_pages <= keeper.tier.capacity_pages


@pytest.mark.parametrize("router", ["sticky", "cache_aware", "least_loaded"])
def test_cutting_a_trace_short_changes_no_earlier_decision(router):
    """The shorter trace is also cut into other strands, so this shows that layout is harmless."""
    for seed in SEEDS:
        prompts, setup = scenario(seed, timed=False)
        setup = msgspec.structs.replace(setup, router=RouterSpec(router))
        whole, half = replay(prompts, setup), replay(prompts[: len(prompts) // 2], setup)
        for early, late in zip(half.jobs, whole.jobs, strict=False):
            assert outcome(early, 3) == outcome(late, 3), seed
            assert early.usage.missed_tokens == late.usage.missed_tokens, seed
