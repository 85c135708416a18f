"""Folders of results, and their tables."""

import csv
import hashlib
import json
import tarfile

import jsonschema
import pandas as pd
import pytest
from ruamel.yaml import YAML

import kvsim
from tests.conftest import ROOT
from tests.rows import block, mooncake_row, row
from tests.test_cli import command


def test_a_saved_run_has_the_results_tables_and_names_its_trace(write_trace, tmp_path):
    trace = write_trace([mooncake_row(0, [1, 2]), mooncake_row(400, [1, 2, 3])])
    result = kvsim.run(trace=trace, seed=7, out=tmp_path / "out")
    tables = kvsim.load(tmp_path / "out")
    assert tables.point(0).summary == result.summary
    pd.testing.assert_frame_equal(tables.point(0).requests, result.requests)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/points.parquet"), tables.points)
    (point,) = tables.points.to_dict("records")
    assert point["trace_hash"] == hashlib.sha256(trace.read_bytes()).hexdigest()
    assert (point["seed"], point["format_version"], point["read_ssd_tokens"]) == (7, 1, 1024)
    with pytest.raises(kvsim.InputError, match="workers was 8"):
        kvsim.run(trace=trace, seed=7, workers=1, out=tmp_path / "out")


def test_steps_follow_a_prompt_from_vram_to_ssd_and_out(run_rows):
    result = run_rows([mooncake_row(0, [1, 2]), mooncake_row(7200, [3])])
    steps = result.steps.set_index("end_s") / 131_072
    held = [tuple(steps.loc[t, ["used_vram_bytes", "used_ssd_bytes"]]) for t in (60, 600, 3660)]
    assert held == [(1024, 0), (0, 1024), (0, 0)]
    assert result.steps["prompt_tokens"].sum() == 1536


def test_a_run_that_outlasts_its_arrivals_has_few_steps(run_rows):
    steps = run_rows([mooncake_row(0, [1], output=100_000)]).steps
    assert len(steps) <= 240 and steps["end_s"].iloc[-1] > 600


def test_turns_without_a_session_are_grouped_by_their_prefixes(run_rows):
    prompts = [[0, 1], [0, 7], [0, 1, 2], [0, 7, 8, 9]]
    result = run_rows([mooncake_row(n, ids) for n, ids in enumerate(prompts)])
    assert list(result.requests["conversation"]) == ["line 1", "line 2", "line 1", "line 2"]


def test_names_stay_text_in_csv(write_trace, tmp_path):
    names = ["=1+1", "@cmd", "-2", "\tx", 'a,"b"\nc']
    trace = write_trace([row(0, block("a", 600, True), session=name) for name in names])
    assert command("run", "--trace", trace, "--out", tmp_path, "--csv").returncode == 0
    with open(tmp_path / "requests.csv", encoding="utf-8-sig", newline="") as file:
        cells = [line["session"] for line in csv.DictReader(file)]
    assert cells == ["'=1+1", "'@cmd", "'-2", "'\tx", names[-1]]
    assert list(kvsim.load(tmp_path).requests["session"]) == names


@pytest.mark.parametrize(("kind", "heading"), [("audit", "Why it missed"), ("plan", "Set-ups")])
def test_audits_and_plans_of_format_1_open_whole(tmp_path, kind, heading):
    with tarfile.open(ROOT / "tests" / "formats" / f"{kind}-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert f"<h2>{heading}</h2>" in kvsim.report(tmp_path).read_text()
    assert kind == "plan" or list(kvsim.load_audit(tmp_path).misses["cause"]) == ["expired"]


def test_results_of_format_1_open_whole(tmp_path):
    with tarfile.open(ROOT / "tests" / "formats" / "results-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    tables = kvsim.load(tmp_path)
    assert list(tables.points["workers"]) == [1, 2]
    for table in (tables.requests, tables.steps):
        assert list(table.groupby("point")["prompt_tokens"].sum()) == list(
            tables.points["prompt_tokens"]
        )
    assert "Hit rate" in kvsim.report(tmp_path).read_text()


@pytest.mark.parametrize(
    ("text", "message"), [(None, "--out"), ('{"kvsim_results": 9}', "upgrade")]
)
def test_a_folder_that_cannot_be_loaded_says_why(tmp_path, text, message):
    if text:
        (tmp_path / "kvsim.json").write_text(text)
    with pytest.raises(kvsim.InputError, match=message):
        kvsim.load(tmp_path)


def test_an_output_folder_that_cannot_be_made_is_named():
    with pytest.raises(kvsim.InputError, match="/dev/null/out"):
        kvsim.run(trace={"sessions": 1}, out="/dev/null/out")


def test_the_json_schema_is_current_and_tells_good_configs_from_bad():
    schema = json.loads((ROOT / "configs" / "schema.json").read_text())
    assert json.loads(command("schema").stdout) == schema, "run: kvsim schema > configs/schema.json"
    for path in ROOT.glob("configs/**/*.yaml"):
        jsonschema.validate(YAML(typ="safe").load(path), schema)
    for bad in ({"wrkers": 1}, {"router": "stiky"}, {"tiers": {"ssd": {"size": "1TB"}}}):
        assert not jsonschema.Draft202012Validator(schema).is_valid(bad)
