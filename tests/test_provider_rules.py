"""Worked examples of the providers' rules. Counters are (input, 5m write, 1h write, read)."""

import pytest

import kvsim
from tests.rows import block, column, missed, reads, row

S = block("system", 2000, "5m")


def question(name):
    return block(f"question {name}", 50)


def conversation(arrival_s, blocks, marks=()):
    marked = {blocks, *marks}
    return row(arrival_s, *(block(n, 200, n in marked and "5m") for n in range(1, blocks + 1)))


def counters(result):
    names = ("input_tokens", "write_5m_tokens", "write_1h_tokens", "cache_read_tokens")
    return [tuple(row[name] for name in names) for row in result.rows]


@pytest.fixture
def anthropic(run_rows):
    return lambda *rows, **rules: run_rows(
        rows, rules={"name": "anthropic", **rules}, timing="instant"
    )


def test_a_marked_prefix_is_written_then_read(anthropic):
    result = anthropic(row(0, S, question(0)), row(60, S, question(1)))
    assert counters(result) == [(50, 2000, 0, 0), (50, 0, 0, 2000)]


def test_a_changing_block_before_the_breakpoint_misses_every_time(anthropic):
    unmarked = block("system", 2000)
    rows = [row(t, unmarked, block(t, 100, "5m"), question(t), session="a") for t in (0, 60)]
    result = anthropic(*rows)
    assert counters(result) == [(50, 2100, 0, 0)] * 2
    assert missed(result) == {"not_marked": 2000, "prefix_changed": 100, "new": 50}


def test_a_changing_block_after_the_breakpoint_is_harmless(anthropic):
    result = anthropic(*(row(t, S, block(t, 100), question(t)) for t in (0, 60)))
    assert counters(result) == [(150, 2000, 0, 0), (150, 0, 0, 2000)]


@pytest.mark.parametrize(("blocks", "third"), [(35, (0, 7000, 0, 0)), (34, (0, 3800, 0, 3000))])
def test_a_breakpoint_reaches_19_blocks_back(anthropic, blocks, third):
    result = anthropic(conversation(0, 10), conversation(60, 15), conversation(120, blocks))
    assert counters(result) == [(0, 2000, 0, 0), (0, 1000, 0, 2000), third]
    assert missed(result).get("lookback", 0) == 3000 - third[3]


def test_a_second_breakpoint_rescues_an_overflow(anthropic):
    result = anthropic(conversation(0, 10), conversation(60, 15), conversation(120, 35, [15]))
    assert counters(result)[2] == (0, 4000, 0, 3000)


@pytest.mark.parametrize(
    ("rules", "expected"), [({}, (0, 5000, 0, 2000)), ({"positions": "blocks"}, (0, 7000, 0, 0))]
)
def test_runs_of_tool_blocks_share_a_position(anthropic, rules, expected):
    roles = ["user"] * 10 + ["assistant"] + ["tool_use"] * 12 + ["tool_result"] * 12
    blocks = [block(n, 200, n == 35 and "5m", role=role) for n, role in enumerate(roles, 1)]
    assert counters(anthropic(conversation(0, 10), row(60, *blocks), **rules))[1] == expected


def test_a_read_renews_an_entry(anthropic):
    result = anthropic(*(row(t, S, question(t)) for t in (0, 240, 480, 781)))
    write, read = (50, 2000, 0, 0), (50, 0, 0, 2000)
    assert counters(result) == [write, read, read, write]
    assert missed(result) == {"expired": 2000, "new": 50}


@pytest.mark.parametrize("output", [33_000, 50_000])
def test_the_ttl_runs_from_the_start_of_a_request_however_long_it_streams(run_rows, output):
    rows = [row(0, S, question(0), output=output), row(301, S, question(1))]
    result = run_rows(rows, rules="anthropic")
    assert (result.rows[0]["latency_s"] > 301) == (output == 50_000)
    assert counters(result)[1] == (50, 2000, 0, 0)


def test_an_entry_is_gone_at_exactly_its_ttl(anthropic):
    assert reads(anthropic(*(row(t, S) for t in (0, 3.001, 303.001)))) == [0, 2000, 0]


def test_requests_that_arrive_before_the_first_response_starts_all_write(run_rows):
    # This model takes about 2 seconds over the first two prompts.
    slow = {"model": "llama-3.1-70b", "gpu": "a100", "gpus_per_worker": 2}
    result = run_rows([row(t, S, question(0)) for t in (0, 0, 1, 3)], slow, rules="anthropic")
    assert 1 < result.rows[0]["ttft_s"] < 3
    assert counters(result) == [(50, 2000, 0, 0)] * 3 + [(50, 0, 0, 2000)]
    assert [missed(result, index)["in_flight"] for index in (1, 2)] == [2000, 2000]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [(1023, [(1073, 0, 0, 0)] * 2), (1024, [(50, 1024, 0, 0), (50, 0, 0, 1024)])],
)
def test_a_prefix_below_the_minimum_is_not_cached(anthropic, tokens, expected):
    result = anthropic(*(row(t, block("s", tokens, "5m"), question(t)) for t in (0, 60)))
    assert counters(result) == expected
    assert missed(result).get("below_minimum", 0) == tokens - expected[1][3]


def test_mixed_ttls_split_the_writes_and_expire_apart(anthropic):
    def request(t, document):
        system, history = block("system", 2000, "1h"), block("history", 1000, "5m")
        return row(t, system, block(document, 3000, "1h"), history, question(t))

    result = anthropic(request(0, "a"), request(60, "a"), request(660, "a"), request(720, "b"))
    assert counters(result) == [
        (50, 1000, 5000, 0),
        (50, 0, 0, 6000),
        (50, 1000, 0, 5000),
        (50, 1000, 3000, 2000),
    ]


def test_a_1h_marker_does_not_extend_a_5m_entry_that_it_hits(anthropic):
    long = block("system", 2000, "1h")
    assert reads(anthropic(row(0, S), row(60, long), row(400, long))) == [0, 2000, 0]


def test_a_longer_hit_does_not_renew_an_unmarked_entry_on_its_path(anthropic):
    unmarked, more = block("system", 2000), block("more", 500, "5m")
    result = anthropic(row(0, S, more), row(200, unmarked, more), row(400, S))
    assert reads(result) == [0, 2500, 0]
    assert missed(result) == {"expired": 2000}


def test_rewriting_evicted_blocks_does_not_revive_their_entry(run_rows):
    unmarked = block("system", 2000)
    rows = [row(0, S), row(1, block("x", 3200, "5m")), row(2, unmarked, block("y", 10, "5m"))]
    tiers = {"vram": {"capacity": "3200 tokens"}, "ssd": None}
    result = run_rows([*rows, row(3, S)], rules="anthropic", timing="instant", tiers=tiers)
    assert reads(result) == [0, 0, 0, 0]


@pytest.mark.parametrize(
    ("model", "minimum"),
    [
        ("claude-opus-5", 512),
        ("claude-fable-5.1", 512),
        ("claude-sonnet-5-5", 512),
        ("claude-opus-4-20250514", 1024),
        ("claude-opus-4-8", 1024),
        ("claude-sonnet-4-5-20250929", 1024),
        ("claude-sonnet-5", 1024),
        ("claude-opus-4-7", 2048),
        ("claude-3-5-haiku-20241022", 2048),
        ("Claude Mythos Preview", 2048),
        ("us.anthropic.claude-opus-4-5-20251101-v1:0", 4096),
        ("claude-haiku-4-5", 4096),
    ],
)
def test_each_model_has_its_minimum(anthropic, model, minimum):
    rows = [row(0, block(n, n, "5m"), model=model) for n in (minimum - 1, minimum)]
    result = anthropic(*rows)
    assert column(result, "cache_write_tokens") == [0, minimum]
    assert not any("do not know" in note for note in result.summary["notes"])


def test_an_unknown_model_is_named(anthropic):
    assert any(
        "'claude-zed'" in n for n in anthropic(row(0, S), model="claude-zed").summary["notes"]
    )


def test_automatic_mode_marks_the_last_block(anthropic):
    rows = [row(t, block("a", 2000), block("b", 30)) for t in (0, 60)]
    assert reads(anthropic(*rows)) == [0, 0]
    assert counters(anthropic(*rows, automatic=True, breakpoint_ttl="5m")) == [
        (0, 2030, 0, 0),
        (0, 0, 0, 2030),
    ]


@pytest.mark.parametrize(
    ("marks", "message"), [(["5m"] * 5, "at most 4"), (["5m", "1h"], "longer TTL first")]
)
def test_what_the_api_rejects_is_refused(anthropic, marks, message):
    with pytest.raises(kvsim.InputError, match=f"trace.jsonl:1: .*{message}"):
        anthropic(row(0, *(block(n, 2000, mark) for n, mark in enumerate(marks))))


def as_token_ids(t, ids):
    return {"arrival_s": t, "output_tokens": 1, "token_ids": ids}


def as_block_of_ids(t, ids):
    return row(t, {"token_ids": ids})


def as_text(t, ids):
    return row(t, {"text": "".join(f"{n:04}" for n in ids), "tokens": len(ids)})


@pytest.mark.parametrize("form", [as_token_ids, as_block_of_ids, as_text])
@pytest.mark.parametrize(
    ("shared", "read"), [(1023, 0), (1024, 1024), (1151, 1024), (1152, 1152), (1500, 1408)]
)
def test_openai_reads_from_1024_tokens_in_steps_of_128(run_rows, form, shared, read):
    second = [*range(shared), *range(7000, 9000 - shared)]
    result = run_rows([form(0, [*range(2000)]), form(60, second)], rules="openai")
    assert counters(result) == [(2000, 0, 0, 0), (2000 - read, 0, 0, read)]
    assert result.summary["cache_write_tokens"] == 0


@pytest.mark.parametrize(
    ("model", "written", "read"),
    [("gpt-4o", 0, 2944), ("gpt-5.5", 0, 2048), ("gpt-5.6", 3000, 3000)],
)
def test_newer_openai_models_have_their_own_rules(run_rows, model, written, read):
    first, reply = block("a", 3000), block("b", 10, role="assistant")
    rows = [row(0, first, model=model), row(60, first, reply, block("c", 10), model=model)]
    result = run_rows(rows, rules="openai")
    assert (result.rows[0]["cache_write_tokens"], reads(result)[1]) == (written, read)
