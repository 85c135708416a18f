"""Whatever a trace's rows hold, the result adds up or the error names the file."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kvsim

EDGES = [0, 1, -1, 15, 16, 511, 512, 513, 10**8, 2**31, 2**63, 2**64, -(2**63), 10**30, 10**400]
ODD = st.sampled_from(
    [*EDGES, 0.5, 1e-9, 1e13, 1e300, float("nan"), float("inf"), None, True, "", "7", "é", "\ud800"]
) | st.sampled_from([[], [[]], {}, [0], [2**64, -1, "a"], [{"id": 1}], [{"text": ""}]])

TIME, OUTPUT = st.sampled_from([0, 0, 1, 5000, 1.79e9]), st.sampled_from([0, 1, 2, 40])
IDS = st.lists(st.sampled_from([0, 1, 2, -1, 2**64 - 1, 2**64, "a"]), max_size=4)
BLOCK = st.fixed_dictionaries(
    {},
    optional={
        "role": st.sampled_from(["user", "assistant"]),
        "breakpoint": st.sampled_from([True, "1h"]),
    },
)
CONTENT = st.sampled_from(
    [
        *({"id": name, "tokens": tokens} for name in "ab" for tokens in (2, 40, 600)),
        *({"text": "word " * words} for words in (0, 8, 500)),
        {"token_ids": [5] * 40},
    ]
)


@st.composite
def mooncake(draw):
    ids = draw(IDS)
    tokens = max(0, len(ids) * 512 + draw(st.sampled_from([0, -1, -511, 100])))
    sizes = {"input_length": tokens, "output_length": draw(OUTPUT)}
    return {"timestamp": draw(TIME), **sizes, "hash_ids": ids}


@st.composite
def native(draw):
    row = {"arrival_s": draw(TIME), "output_tokens": draw(OUTPUT)}
    row |= draw(st.dictionaries(st.sampled_from(["session", "workspace"]), st.sampled_from("xy")))
    if draw(st.integers(0, 3)):
        blocks = st.builds(dict.__or__, CONTENT, BLOCK)
        return row | {"messages": draw(st.lists(blocks, min_size=1, max_size=4))}
    return row | {"token_ids": [5] * draw(st.sampled_from([0, 3, 40, 600]))}


@st.composite
def vllm(draw):
    sizes = {"input_toks": draw(st.sampled_from([0, 16, 70])), "output_toks": draw(OUTPUT)}
    times = {key: draw(TIME) for key in ("queued_ts", "first_token_ts", "last_token_ts")}
    return sizes | times | {"hash_ids": draw(IDS)}


@pytest.mark.parametrize("rows", [mooncake(), native(), vllm()], ids=["mooncake", "native", "vllm"])
@settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data())
def test_odd_rows_give_a_result_that_adds_up_or_a_clear_error(tmp_path, rows, data):
    rows = data.draw(st.lists(rows, min_size=1, max_size=6))
    if data.draw(st.booleans()):
        row = data.draw(st.sampled_from(rows))
        row[data.draw(st.sampled_from(sorted(row)))] = data.draw(ODD)
    path = tmp_path / "odd.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    choices = {
        "rules": ["two-tier", "anthropic", "openai", "vllm"],
        "router": ["sticky", "cache_aware", "approximate", "soonest"],
        "timing": ["engine", "instant"],
        "trace.scale": [1, 1, 1.5],
    }
    given = {key: data.draw(st.sampled_from(values)) for key, values in choices.items()}
    try:
        result = kvsim.run(given, trace=path, workers=2)
        kvsim.plan(given, trace=path)
        kvsim.audit(path)
    except kvsim.InputError as error:
        assert "odd.jsonl" in str(error)
        return
    for row in result.rows:
        missed = [tokens for key, tokens in row.items() if key.startswith("missed_")]
        assert sum(missed) == row["prompt_tokens"] - row["cache_read_tokens"]
        assert min(*missed, row["input_tokens"]) >= 0
        assert all((value or 0) >= 0 for key, value in row.items() if key.endswith("_s"))
