import gzip
import json

import pytest

import kvsim
from tests.rows import block, column, mooncake_row, reads, row

ROWS = [mooncake_row(0, [1, 2]), mooncake_row(5, [1, 2, 3])]
TEXT = "".join(json.dumps(row) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("t.jsonl.gz", gzip.compress(TEXT.encode())),
        ("bom.jsonl", TEXT.encode("utf-8-sig")),
        ("crlf.jsonl", TEXT.replace("\n", "\r\n").encode()),
        ("gaps.txt", ("\n \n" + TEXT.replace("\n", "\n\n")).rstrip().encode()),
        ("typed.jsonl", b"# a title\n" + TEXT.replace("1024", "1024.0").encode()),
        ("quoted.jsonl", TEXT.replace("1024", '"1024"').encode()),
        ("fenced.jsonl", f"```json\n{TEXT}```".encode()),
        ("array.json", json.dumps(ROWS, indent=2).encode()),
        ("unsorted.jsonl", "\n".join(reversed(TEXT.splitlines())).encode()),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert reads(kvsim.run(trace=tmp_path / name)) == [0, 1024]


def test_time_starts_at_the_first_request(run_rows):
    rows = [row(1_790_000_000.1 + t, block("a", 600, True)) for t in (0, 0.2)]
    assert column(run_rows(rows), "arrival_s") == [0, 0.2]


def test_ids_of_64_bits_stay_distinct(run_rows):
    rows = [mooncake_row(t, [first]) for t, first in enumerate([2**64 - 1, 2**64 - 2, 2**64 - 1])]
    assert reads(run_rows(rows)) == [0, 0, 512]


def test_negative_huge_and_textual_ids_mix_with_plain_ones(run_rows):
    tails = [-1, 2**64 - 1, 2**64, "-1", -1]
    rows = [mooncake_row(t, [7, tail]) for t, tail in enumerate(tails)]
    assert reads(run_rows(rows)) == [0, 512, 512, 512, 1024]


@pytest.mark.parametrize(
    ("timestamps", "doubted"),
    [([0, 3600], True), ([1.79e9, 1.79e9 + 7e5], True), ([0, 3.6e6], False), ([5, 5], False)],
)
def test_timestamps_that_look_like_seconds_are_pointed_out(run_rows, timestamps, doubted):
    notes = run_rows([ROWS[0] | {"timestamp": t} for t in timestamps]).summary["notes"]
    assert any("If they are seconds" in note for note in notes) == doubted


@pytest.mark.parametrize("timing", ["engine", "instant"])
def test_requests_without_tokens_count_as_requests(run_rows, timing):
    summary = run_rows([mooncake_row(0, [], output=0), *ROWS], timing=timing).summary
    assert (summary["requests"], summary["cache_read_tokens"]) == (3, 1024)


def test_a_conversation_is_a_chain_of_prompts_that_each_extend_the_last(run_rows):
    prompts = [[0, 1], [0, 2], [0, 1, 3], [0, 2, 4], [0, 1, 5]]
    result = run_rows([mooncake_row(t, ids) for t, ids in enumerate(prompts)])
    assert column(result, "conversation") == [f"line {n}" for n in (1, 2, 1, 2, 5)]


def test_an_id_under_another_parent_is_another_block(run_rows):
    assert reads(run_rows([mooncake_row(0, [1, 2, 3]), mooncake_row(5, [1, 9, 3])])) == [0, 512]


def test_a_last_partial_block_need_not_have_an_id(run_rows):
    rows = [mooncake_row(t, [1], tokens=700) for t in (0, 5)]
    assert reads(run_rows(rows, rules="vllm")) == [0, 512]


def test_a_bailian_trace_is_in_seconds_and_blocks_of_16(run_rows):
    shared = {"parent_chat_id": -1, "input_length": 40, "output_length": 1, "hash_ids": [5, 5, 6]}
    result = run_rows([{"timestamp": t, **shared} for t in (0, 7.5)], rules="vllm")
    assert (column(result, "arrival_s"), reads(result)) == ([0, 7.5], [0, 32])


def test_an_empty_block_adds_nothing(run_rows):
    rows = [row(0, block("a", 600, True)), row(5, {"text": ""}, block("a", 600, True), meta=[1])]
    assert reads(run_rows(rows)) == [0, 600]


def test_the_order_is_tools_system_messages_whatever_the_order_of_the_keys(run_rows):
    def request(t, system):
        return row(t, block("m", 700, True), system=[block(system, 600)], tools=[block("t", 800)])

    assert reads(run_rows([request(0, "a"), request(5, "b")])) == [0, 800]


def test_an_estimated_token_count_is_noted(run_rows):
    summary = run_rows([row(0, {"text": "word" * 600, "breakpoint": True})]).summary
    assert summary["prompt_tokens"] == 600
    assert any("estimated" in note for note in summary["notes"])


def test_prompt_text_enters_no_result(run_rows):
    result = run_rows([row(0, {"text": "secret " * 600, "breakpoint": True})])
    assert "secret" not in result.to_json() + repr(result.rows)


def test_a_trace_without_breakpoints_says_why_nothing_was_cached(run_rows):
    notes = run_rows([row(0, block("a", 900))]).summary["notes"]
    assert any("rules.automatic=true" in note for note in notes)


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        (ROWS[0], '{"timestamp": 1, "input_le', "cut short; if the file is still being written"),
        (ROWS[0], "[1, 2]", "expected keys with values, got a list"),
        (ROWS[0], {"timestamp": 1}, "input_length is missing"),
        (ROWS[0], ROWS[0] | {"output_length": -1}, "output_length: expected a whole number >= 0"),
        (ROWS[0], ROWS[0] | {"timestamp": float("nan")}, "NaN is not a number"),
        (ROWS[0], ROWS[0] | {"timestamp": 1.8e15}, "too fine a unit; give times in milliseconds"),
        (row(0, block("a", 1)), row(1.8e12, block("a", 1)), "give times in seconds"),
        (ROWS[0], '{"x": ' + "[" * 9999, "nested too deeply"),
        (ROWS[0], '{"hash_ids": [' + "1," * 5_000_001, "5,000,000"),
        (row(0, block("a", 1)), row(0, *[block("a", 10**8)] * 2), "add up to over 100,000,000"),
        (ROWS[0], ROWS[0] | {"timestamp": "noon"}, "timestamp: expected a number"),
        (ROWS[0], ROWS[0] | {"input_length": 32}, "2 hash_ids .* trace.block_tokens=16"),
        (row(0, block("a", 1)), row(0, {"id": 1, "token": 5}), r"messages\[0\].token'.*'tokens'"),
        (row(0, block("a", 1)), row(0, block("a", 1), sesion=1), "did you mean 'session'"),
        (row(0, block("a", 1)), row(0, block("a", 1, "10m")), "breakpoint: .*1h, 5m"),
        (row(0, block("a", 1)), row(0, {"id": "a"}), r"messages\[0\] needs text"),
        (row(0, block("a", 1)), row(0), "give the prompt"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_broken_row_names_its_line_and_its_fault(tmp_path, good, bad, message):
    path = tmp_path / "t.jsonl"
    path.write_text(f"{json.dumps(good)}\n\n{bad if isinstance(bad, str) else json.dumps(bad)}")
    with pytest.raises(kvsim.InputError, match=f"t.jsonl:3: .*{message}"):
        kvsim.run(trace=path)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.jsonl", b"", "no requests"),
        ("t.jsonl", b'{"time": 1}', "unknown format"),
        ("t.jsonl", TEXT.encode("utf-16"), "JSON must be UTF-8"),
        ("t.jsonl.gz", gzip.compress(TEXT.encode())[:-9], "not a whole gzip file"),
        ("t.jsonl", None, "No such file"),
    ],
)
def test_an_unreadable_file_is_named(tmp_path, name, data, message):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(kvsim.InputError, match=f"{name}.*{message}"):
        kvsim.run(trace=tmp_path / name)


def test_the_default_workload_lasts_hours_and_exercises_both_ttls():
    summary = kvsim.run().summary
    assert summary["trace_span_s"] > 3 * 3600
    assert summary["read_tokens_by_tier"]["ssd"] > 0
    assert summary["missed_tokens"]["expired"] > 0
    assert summary["notes"] == []


@pytest.mark.parametrize("workload", ["coding_agent", "chat", "document_qa"])
def test_a_workload_follows_its_seed(workload):
    first, again, other = (
        kvsim.run(trace={"source": workload, "sessions": 20}, seed=seed) for seed in (1, 1, 2)
    )
    assert first.rows == again.rows != other.rows
    assert len(set(column(first, "session"))) == 20
