from operator import itemgetter
from random import Random

import pytest

import kvsim
from tests.reference.policies import Sticky
from tests.rows import UNLIMITED_TIERS, block, column, mooncake_row, row


def assert_sticky_loses_little(trace, **settings):
    one, eight = (
        kvsim.run(
            trace=trace, workers=n, tiers=UNLIMITED_TIERS, timing="instant", **settings
        ).summary
        for n in (1, 8)
    )
    assert eight["hit_rate"] > one["hit_rate"] - 0.01
    assert max(eight["prompt_tokens_by_worker"]) <= 1.25 * eight["prompt_tokens"] / 8


def hashed_chats(seed, chats, span_s, turn_tokens, system_prompts):
    """Chats in Mooncake's format: a 10,000-token system prompt, and a partial last block."""
    random, rows = Random(seed), []
    for chat in range(chats):
        system = random.randrange(system_prompts)
        now_s, tokens = random.uniform(0, span_s), 10_000
        for _ in range(random.randint(1, 12)):
            tokens += random.randint(*turn_tokens)
            ids = [f"{system} {n}" if n < 19 else f"chat {chat} {n}" for n in range(tokens // 512)]
            ids += [f"partial {chat} {tokens}"] * bool(tokens % 512)
            rows.append(mooncake_row(round(now_s), ids, tokens=tokens))
            now_s += random.uniform(5, 200)
    return rows


@pytest.mark.parametrize("rules", ["two-tier", "vllm"])
def test_sticky_infers_mooncakes_conversations(mooncake, rules):
    assert_sticky_loses_little(mooncake, rules=rules)


def test_sticky_spreads_generated_chats_that_share_a_long_system_prompt():
    assert_sticky_loses_little({"source": "chat", "system_tokens": 10_000, "session_ids": False})


@pytest.mark.parametrize("turn_tokens", [(20, 150), (100, 900), (1000, 3000)])
@pytest.mark.parametrize(("span_s", "system_prompts"), [(0, 1), (3000, 1), (3000, 2)])
def test_sticky_spreads_hashed_chats_that_share_a_long_system_prompt(
    write_trace, turn_tokens, span_s, system_prompts
):
    assert_sticky_loses_little(
        write_trace(hashed_chats(1, 400, span_s, turn_tokens, system_prompts))
    )


@pytest.mark.parametrize(("workers", "system_prompts"), [(2, 30), (3, 12), (8, 60), (8, 1)])
def test_sticky_follows_the_plain_model(run_rows, workers, system_prompts):
    rows = sorted(hashed_chats(3, 300, 900, (20, 900), system_prompts), key=itemgetter("timestamp"))
    plain, expected = Sticky(workers, 150), []
    for ids, tokens, time_ms in map(itemgetter("hash_ids", "input_length", "timestamp"), rows):
        expected.append(plain.route(ids[: tokens // 512], tokens, None, time_ms / 1000))
    result = run_rows(rows, {"router.ttl": 150}, workers=workers, timing="instant")
    assert column(result, "worker") == expected


@pytest.mark.parametrize(("ttl", "workers"), [("never", [0, 1, 0, 0]), ("1m", [0, 1, 0, 2])])
def test_sticky_remembers_a_session_for_its_ttl(run_rows, ttl, workers):
    turns = [(0, "a"), (1, "b"), (30, "a"), (100, "a")]
    rows = [row(t, block(t, 600, True), session=name) for t, name in turns]
    assert column(run_rows(rows, {"router.ttl": ttl}, workers=3), "worker") == workers


def test_round_robin_takes_turns(run_rows):
    rows = [mooncake_row(t, [0]) for t in range(5)]
    assert column(run_rows(rows, workers=3, router="round_robin"), "worker") == [0, 1, 2, 0, 1]


def test_random_follows_the_seed(run_rows):
    rows = [mooncake_row(t, [0]) for t in range(60)]
    first, again, other = (
        column(run_rows(rows, workers=3, router="random", seed=seed), "worker")
        for seed in (1, 1, 2)
    )
    assert first == again != other
    assert set(first) == {0, 1, 2}


def test_least_loaded_avoids_a_busy_worker(run_rows):
    rows = [mooncake_row(0, [0], output=9000), *(mooncake_row(t, [t]) for t in (1, 2, 3))]
    assert column(run_rows(rows, workers=2, router="least_loaded"), "worker") == [0, 1, 1, 1]


def test_cache_aware_goes_to_the_prefix(run_rows):
    firsts = [0, 100, 100, 0]
    rows = [mooncake_row(t, range(first, first + 4)) for t, first in enumerate(firsts)]
    assert column(run_rows(rows, workers=2, router="cache_aware"), "worker") == [0, 1, 1, 0]


def test_cache_aware_uses_every_idle_worker_despite_a_shared_first_block(run_rows):
    rows = [mooncake_row(t, [0, *range(t * 20 + 1, t * 20 + 20)]) for t in range(100)]
    result = run_rows(rows, workers=4, router="cache_aware", timing="instant")
    assert min(column(result, "worker").count(worker) for worker in range(4)) >= 20


EXHAUSTIVE = """
class CacheAware:
    def __init__(self, workers):
        self.workers, self.fills = workers, [0.0] * len(workers)

    def route(self, request, now_s):
        choices = []
        for number, worker in enumerate(self.workers):
            charge = worker.load_tokens * 0.1 + self.fills[number]
            read = worker.would_read(request, now_s)
            choices.append((charge - read, charge, number, read))
        _, _, number, read = min(choices)
        self.fills[number] += (request.prompt_tokens - read) * 0.02
        return number

class Soonest:
    def __init__(self, workers):
        self.workers, self.busy_s = workers, [0.0] * len(workers)

    def route(self, request, now_s):
        choices = []
        for number, (worker, busy_s) in enumerate(zip(self.workers, self.busy_s)):
            own_s = worker.prefill_s(worker.would_read(request, now_s), request.prompt_tokens)
            charge = 5e-7 * worker.load_tokens
            total = charge + 4 * own_s + max(0, busy_s - now_s)
            choices.append((total, charge, busy_s, number, own_s))
        _, _, busy_s, number, own_s = min(choices)
        self.busy_s[number] = max(busy_s, now_s) + own_s
        return number
"""


@pytest.mark.parametrize("name", ["cache_aware", "soonest"])
@pytest.mark.parametrize("rules", ["two-tier", "anthropic", "vllm"])
@pytest.mark.parametrize("shared_by", [1, 4])
def test_a_router_picks_what_asking_every_worker_would(
    write_trace, tmp_path, name, rules, shared_by
):
    (tmp_path / "all.py").write_text(EXHAUSTIVE)
    plain = f"{tmp_path}/all.py:{name.title().replace('_', '')}"
    settings = {"trace": write_trace(hashed_chats(2, 150, 200, (100, 6000), 8)), "rules": rules}
    settings |= {"workers": 22, "tiers.ssd": {"shared_by": shared_by}, "trace.rate": 50}
    quick, slow = (column(kvsim.run(settings, router=r), "worker") for r in (name, plain))
    assert quick == slow
    assert len(set(quick)) > 8
