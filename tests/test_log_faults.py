"""Damaged, odd and oversized logs give a sound audit, or an error that names the file."""

import gzip
import json
import os
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kvsim
from kvsim.traces import rows as lines
from kvsim.views.audit import audit_document
from kvsim.views.terminal import show
from tests.logs import exchange, iso, rollout, text, transcript, words

SYSTEM = words(1100)
USAGE = {"input_tokens": 9, "cache_read_input_tokens": 1100, "output_tokens": 5}
RESULT = {"type": "tool_result", "content": [{"type": "image", "source": {"type": "base64"}}]}
ITEMS = [
    {"role": "user", "content": SYSTEM},
    {"type": "reasoning"},
    {"role": "user", "content": "?"},
]
ENTRY = {"t": 1, "model": "m", "in": 1280, "out": 5, "ttft": 1, "hash_ids": [1, 2]}
SAMPLES = {
    "claude": transcript((0, 2000, 0), (9, 100, 2000), (900, 2200, 0)),
    "codex": rollout((0, "user_message", 2000, 0), (9, "function_call_output", 2100, 1920)),
    "anthropic": [
        exchange(0, [text(SYSTEM, "1h")], "Hi", tools=[{"name": "a"}], row={"session": 1}),
        exchange(9, [text(SYSTEM, "1h")], "Hi", "Yes", [RESULT], row={"usage": USAGE}),
        exchange(400, f"{SYSTEM}!", "Hi", cache_control={"ttl": "5m"}, row={"session": 1}),
    ],
    "openai": [
        {"timestamp": iso(t), "request": {"model": model, "input": ITEMS[:t]}, "workspace": "w"}
        | {"usage": {"prompt_tokens": 1200, "prompt_tokens_details": {"cached_tokens": 0}}}
        for model in ("gpt-5.4", "gpt-5.6")
        for t in (1, 3)
    ],
    "weka": [
        {"id": "a", "block_size": 640, "system_tokens": 640}
        | {"requests": [ENTRY, ENTRY | {"t": 9}, {"t": 5, "type": "subagent", "requests": [ENTRY]}]}
    ],
    "csv": [
        ["time", "model", "session", "uncached input", "cache write", "cache read", "output"],
        *([iso(t), "claude-opus-4-6", "s", 5, 5000, t, 9] for t in (1, 9, 900)),
    ],
}
ODD = [
    *(None, True, 0, 1, 2, -1, 0.5, 10**9, 10**11, 2**64, 1e308, float("nan"), 1_780_000_000_000),
    *(
        "",
        " ",
        "x",
        "\ud83d",
        "\0",
        "s-0-user",
        "claude",
        "=1",
        "1" * 5000,
        [],
        {},
        [[]],
        [{}],
        [""],
    ),
    *(iso(0), "0001-01-01T00:00:00+01:00", "9999-12-31T23:59:59-01:00", "1970-01-01T00:00:00"),
]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def as_bytes(name, rows):
    write = (lambda row: ",".join(map(str, row))) if name == "csv" else json.dumps
    texts = (write(row) if isinstance(row, list | dict) else str(row) for row in rows)
    return "".join(f"{line}\n" for line in texts).encode(errors="replace")


@st.composite
def damaged(draw, name):
    rows = json.loads(json.dumps(SAMPLES[name]))
    for _ in range(draw(st.integers(1, 3))):
        if found := list(places(rows)):
            holder, key = found[draw(st.integers(0, len(found) - 1))]
            holder[key] = json.loads(json.dumps(draw(st.sampled_from(ODD))))
            if not draw(st.integers(0, 5)):
                del holder[key]
    data = as_bytes(name, draw(st.permutations(rows)) if draw(st.booleans()) else rows)
    return data[: len(data) - draw(st.sampled_from([0, 0, 0, 9, 99]))]


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_damaged_log_gives_a_sound_audit_or_an_input_error(tmp_path, name, data):
    path = tmp_path / "log"
    path.write_bytes(data.draw(damaged(name)))
    with suppress(kvsim.InputError):
        assert 0 <= kvsim.run(trace=path, timing="instant").summary["hit_rate"] <= 1
    try:
        summary = kvsim.audit(path).summary
    except kvsim.InputError as error:
        assert str(path) in str(error)
        return
    show(audit_document(kvsim.Audit(summary, [])))
    json.dumps(summary, allow_nan=False)
    for part in filter(None, (summary, summary["simulated"])):
        missed = part["missed_tokens"].values()
        assert min(missed) >= 0 and sum(missed) == part["prompt_tokens"] - part["cache_read_tokens"]


@pytest.mark.parametrize("name", SAMPLES)
def test_gzip_gives_the_same_audit_and_a_cut_one_is_refused(tmp_path, name):
    data, plain, zipped = as_bytes(name, SAMPLES[name]), tmp_path / "log", tmp_path / "log.gz"
    plain.write_bytes(data)
    zipped.write_bytes(gzip.compress(data[:99]) + gzip.compress(data[99:]))
    one, other = (kvsim.audit(path).summary for path in (plain, zipped))
    assert (one["missed_tokens"], one["unreadable"]) == (other["missed_tokens"], [])
    zipped.write_bytes(gzip.compress(data)[:-20])
    with pytest.raises(kvsim.InputError, match=r"log\.gz: not a whole gzip"):
        kvsim.audit(zipped)


@pytest.mark.parametrize(
    ("name", "filler", "copies", "fault"),
    [
        ("claude", b"\n", 2, "unpacks to more"),
        ("claude", b" ", 200, "unpacks to more"),
        ("csv", b"x", 20, "line 5 is over 16 MiB"),
        ("claude", b"x\n", 1, "over 100,000 lines cannot be read"),
    ],
)
def test_a_bomb_is_refused(tmp_path, name, filler, copies, fault):
    start, rest = (gzip.compress(data) for data in (as_bytes(name, SAMPLES[name]), filler * 2**20))
    (tmp_path / "log.gz").write_bytes(start + rest * copies)
    with pytest.raises(kvsim.InputError, match=fault):
        kvsim.audit(tmp_path / "log.gz")


@pytest.mark.parametrize("name", ["claude", "weka"])
def test_a_line_has_a_limit(tmp_path, monkeypatch, name):
    monkeypatch.setattr(lines, "MOST_LINE_BYTES", 10_000)
    (tmp_path / "log").write_bytes(as_bytes(name, SAMPLES[name]) + b"x" * 10_000)
    with pytest.raises(kvsim.InputError, match=r"over \d+ MiB"):
        kvsim.audit(tmp_path / "log")


@pytest.mark.parametrize(
    ("value", "fault"),
    [
        (b"[" * 99_999 + b"]" * 99_999, "nested too deeply"),
        (b"[],[]" * 2 * 10**6, "over 5,000,000"),
    ],
    ids=["deep", "wide"],
)
def test_a_line_that_is_too_deep_or_too_wide_is_counted(tmp_path, value, fault):
    data = as_bytes("openai", SAMPLES["openai"]) + b'{"request": %b}' % value
    (tmp_path / "log").write_bytes(data)
    (found,) = kvsim.audit(tmp_path / "log").summary["unreadable"]
    assert "log:5: " in found and fault in found


def test_an_array_or_a_file_for_each_request_reads_as_lines(tmp_path):
    (tmp_path / "all.json").write_text(json.dumps(SAMPLES["openai"], indent=1))
    (tmp_path / "one.json").write_text(json.dumps(SAMPLES["openai"][0], indent=1))
    summary = kvsim.audit(tmp_path).summary
    assert (summary["requests"], summary["unreadable"]) == (5, [])


def test_half_an_emoji_leaves_whole_ones_as_they_were(write_trace):
    rows = [exchange(t, [text(f"😀 {SYSTEM}", "5m")], q) for t, q in ((0, "Hi"), (9, "\ud83d"))]
    assert kvsim.audit(write_trace(rows)).summary["cache_read_tokens"] > 1100


def test_a_pipe_is_refused_and_in_a_folder_passed_over(tmp_path, write_trace):
    write_trace(SAMPLES["claude"])
    os.mkfifo(tmp_path / "pipe.jsonl")
    assert kvsim.audit(tmp_path).summary["requests"] == 3
    with pytest.raises(kvsim.InputError, match="save it as a file"):
        kvsim.audit(tmp_path / "pipe.jsonl")
