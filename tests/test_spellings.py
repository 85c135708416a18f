"""Input as people really save or type it gives the clean input's result, or says why not."""

import gzip
import json
import shutil
from itertools import permutations

import pytest

import kvsim
from kvsim.config.loading import load_config
from kvsim.units import parse_seconds
from tests.conftest import CASES, ROOT
from tests.test_cli import command

TOTALS = ("prompt_tokens", "output_tokens", "cost_usd")


def totals(result):
    return [result.summary[key] for key in TOTALS]


def test_the_order_of_a_rows_keys_does_not_change_its_format(write_trace):
    for items in permutations(json.loads((CASES / "time-last.jsonl").read_text()).items()):
        assert totals(kvsim.run(trace=write_trace([dict(items)])))[:2] == [47_000, 10]


def test_unused_columns_of_token_counts_are_named_and_others_ignored(tmp_path):
    with pytest.raises(kvsim.InputError, match=r"hit_tokens.*stored_tokens.*response_tokens.*csv"):
        kvsim.audit(CASES / "unknown-columns.csv")
    columns = {"read": "hit_tokens", "written": "stored_tokens", "output": "response_tokens"}
    named = kvsim.audit(CASES / "unknown-columns.csv", csv={"columns": columns})
    assert totals(named) == [4100, 200, pytest.approx(0.0114)]
    header, *rows = (CASES / "usage.csv").read_text().splitlines()
    lines = [f"{header},user,max_tokens,total_tokens", *(f"{row},7,999,2150" for row in rows)]
    (tmp_path / "more.csv").write_text("\n".join(lines))
    assert totals(kvsim.audit(tmp_path / "more.csv")) == totals(named)


@pytest.mark.parametrize("name", ["like-dates", "grouped", "exponent"])
def test_a_column_of_times_is_read_in_one_way(name):
    assert kvsim.run(trace=CASES / f"times-{name}.csv").summary["trace_span_s"] == 60


def test_an_assumed_unit_of_time_is_stated_and_can_be_set():
    path = CASES / "times-ms-from-zero.csv"
    assert any("csv.time_unit" in note for note in kvsim.run(trace=path).summary["notes"])
    assert kvsim.run(trace=path, csv={"time_unit": "ms"}).summary["trace_span_s"] == 60


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "utf-8-sig"])
def test_a_spreadsheets_encodings_keep_names_and_totals(tmp_path, encoding):
    header, *rows = (CASES / "usage.csv").read_text().splitlines()
    text = "\r\n".join([f"{header},session", *(f"{row},Café €5" for row in rows)])
    (tmp_path / "usage.csv").write_text(text, encoding)
    result = kvsim.audit(tmp_path / "usage.csv")
    assert totals(result) == totals(kvsim.audit(CASES / "usage-utf16.csv"))
    assert list(result.summary["by_session"]) == ["Café €5"]


def test_zstd_is_unpacked():
    packed, plain = (kvsim.run(trace=CASES / f"two-turns.jsonl{end}") for end in (".zst", ""))
    assert packed.rows == plain.rows


def test_a_folders_rotated_logs_count_and_its_copies_do_not(tmp_path):
    line = (CASES / "flex.jsonl").read_bytes()
    (tmp_path / "x.jsonl").write_bytes(line)
    (tmp_path / "x.jsonl.1").write_bytes(line.replace(b"405,", b"305,"))
    (tmp_path / "x.jsonl.gz").write_bytes(gzip.compress(line))
    shutil.copy(CASES / "older.jsonl.zst", tmp_path)
    summary = kvsim.audit(tmp_path).summary
    assert summary["requests"] == 3
    assert any("x.jsonl.gz was left out" in note for note in summary["notes"])


def test_a_folders_own_results_are_no_part_of_its_logs(tmp_path):
    shutil.copy(CASES / "usage.csv", tmp_path)
    first = kvsim.audit(tmp_path, out=tmp_path / "out", save_csv=True)
    assert kvsim.audit(tmp_path).summary == first.summary


def test_an_empty_section_changes_nothing_and_null_removes_a_tier(tmp_path):
    assert load_config(CASES / "empty-ssd.yaml").tiers["ssd"].capacity.text == "2TB"
    (tmp_path / "null.yaml").write_text("engine:\ntiers:\n  ssd: null")
    assert load_config(tmp_path / "null.yaml").tiers["ssd"] is None


def test_a_duration_may_have_several_falling_units():
    assert list(map(parse_seconds, ["1h30m", "1H 30 min", "1d2h3m4.5s"])) == [5400, 5400, 93784.5]
    for text in ("30m1h", "1m1m", "1 5m", "1h30", "1h30x"):
        with pytest.raises(ValueError, match="cannot read"):
            parse_seconds(text)
    axis = {"tiers.ssd.ttl": {"from": "1h", "to": "1h30m", "step": "30m"}}
    points = kvsim.list_points(trace=CASES / "two-turns.jsonl", sweep=axis)
    assert [point["tiers.ssd.ttl"] for point in points] == ["60m", "90m"]


def test_audit_takes_its_config_and_folder_in_the_documented_order(tmp_path):
    path = ROOT / "configs" / "provider.yaml"
    for number, config in enumerate([path, load_config(path), {"pricing.discount": 0}]):
        assert totals(kvsim.audit(CASES / "usage.csv", config, tmp_path / str(number)))[0] == 4100
        assert (tmp_path / str(number) / "audit.json").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda: kvsim.audit(5),
        lambda: kvsim.audit(CASES / "usage.csv", 5),
        lambda: kvsim.audit(CASES / "usage.csv", None, 5),
        lambda: kvsim.run(None, "workers=2"),
        lambda: kvsim.run([]),
        lambda: kvsim.load(None),
        lambda: kvsim.report(5),
    ],
)
def test_an_argument_of_the_wrong_type_is_bad_input(call):
    with pytest.raises(kvsim.InputError, match="give"):
        call()


def test_the_store_is_there_after_a_bare_import():
    assert not command(python=["-c", "import kvsim; kvsim.store.KVStore"]).stderr
