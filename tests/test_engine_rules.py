"""The `two-tier` and `vllm` rule sets, and the causes that they give to misses."""

import pytest

from tests.rows import block, column, missed, mooncake_row, reads, row

INSTANT = {"timing": "instant"}


def test_two_tier_hits_any_block_before_a_breakpoint(run_rows):
    rows = [row(t, block("system", 2000), block(t, 100, True)) for t in (0, 60)]
    assert reads(run_rows(rows)) == [0, 2000]


@pytest.mark.parametrize(("added", "read"), [(19, 1024), (20, 0)])
def test_on_token_blocks_a_breakpoint_reaches_less_than_20_times_512_tokens(run_rows, added, read):
    result = run_rows([mooncake_row(0, range(2)), mooncake_row(9, range(2 + added))])
    assert reads(result) == [0, read]
    assert missed(result).get("lookback", 0) == 1024 - read


def test_the_reach_is_the_same_whatever_size_the_trace_was_hashed_at(run_rows):
    rows = [mooncake_row(t, range(n), tokens=16 * n) for t, n in [(0, 64), (9, 64 + 639)]]
    assert reads(run_rows(rows, {"trace.block_tokens": 16})) == [0, 1024]


def test_a_partial_last_block_is_plain_input(run_rows):
    result = run_rows([mooncake_row(t, range(3), tokens=1100) for t in (0, 9)])
    assert column(result, "input_tokens") == [76, 76]
    assert missed(result) == {"partial_block": 76}


def test_tokens_after_the_last_breakpoint_are_not_marked(run_rows):
    result = run_rows([row(t, block("a", 600, True), block("b", 70)) for t in (0, 9)])
    assert missed(result) == {"not_marked": 70}


def test_vllm_reads_whole_pages_and_always_computes_the_last_token(run_rows):
    rows = [row(t, block("a", 64)) for t in (0, 9)] + [row(t, block("b", 70)) for t in (20, 29)]
    result = run_rows(rows, rules="vllm")
    assert reads(result) == [0, 48, 0, 64]
    assert (missed(result, 1), missed(result, 3)) == ({"recomputed": 16}, {"partial_block": 6})


def test_vllm_ignores_breakpoints_and_their_ttls(run_rows):
    result = run_rows(
        [row(t, block("a", 32, "5m"), block("b", 40)) for t in (0, 400)], rules="vllm"
    )
    assert column(result, "read_ssd_tokens") == [0, 64]


@pytest.mark.parametrize(("rules", "read"), [("vllm", 1600), ("two-tier", 0)])
def test_only_vllm_shares_a_prefix_within_one_batch(run_rows, rules, read):
    rows = [row(0, block("a", 1600, True), block(n, 5)) for n in range(2)]
    assert reads(run_rows(rows, rules=rules)) == [0, read]


@pytest.mark.parametrize(
    ("rules", "read"),
    [("two-tier", 1000), ({"name": "two-tier", "cache_output": True}, 1300), ("vllm", 1296)],
)
def test_a_reply_is_cached_only_where_the_rules_keep_output(run_rows, rules, read):
    first, reply = block("a", 1000, True), block("reply", 300, role="assistant")
    rows = [row(0, first, output=300), row(60, first, reply, block("b", 50, True))]
    assert reads(run_rows(rows, rules=rules)) == [0, read]


@pytest.mark.parametrize("scope", ["workspace", "model"])
def test_workspaces_and_models_never_share(run_rows, scope):
    rows = [row(t, block("a", 900, True), **{scope: name}) for t, name in enumerate("xxy")]
    result = run_rows(rows, INSTANT)
    assert reads(result) == [0, 900, 0]
    assert missed(result) == {"isolated": 900}


def test_an_edit_early_in_a_session_changes_the_prefix_of_all_that_follows(run_rows):
    history = block("history", 5000)
    first = row(0, block("monday", 600), history, block("a", 10, True), session=1)
    second = row(9, block("tuesday", 600), history, block("a", 10), block("b", 30, True), session=1)
    assert missed(run_rows([first, second])) == {"prefix_changed": 5610, "new": 30}


def test_without_sessions_a_block_sent_behind_another_prefix_shows_the_change(run_rows):
    rows = [row(t, block(t, 20), block("document", 5000, True)) for t in (0, 9)]
    assert missed(run_rows(rows)) == {"prefix_changed": 5000, "new": 20}


def test_a_block_that_only_another_worker_holds_is_blamed_on_routing(run_rows):
    result = run_rows([mooncake_row(t, range(2)) for t in (0, 9)], workers=2, router="round_robin")
    assert missed(result) == {"other_worker": 1024}


def test_a_block_that_has_expired_everywhere_is_not_blamed_on_routing(run_rows):
    rows = [mooncake_row(t, range(2)) for t in (0, 4000)]
    assert missed(run_rows(rows, workers=2, router="round_robin")) == {"expired": 1024}


def test_a_head_that_eviction_put_out_of_reach_counts_as_evicted(run_rows):
    rows = [mooncake_row(0, range(30)), mooncake_row(9, range(50, 78)), mooncake_row(19, range(30))]
    tiers = {"vram": {"capacity": f"{30 * 512} tokens"}, "ssd": None}
    assert missed(run_rows(rows, INSTANT, tiers=tiers)) == {"evicted": 30 * 512}
