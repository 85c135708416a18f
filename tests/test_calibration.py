"""`kvsim calibrate`, and the files that it writes."""

import json

import pytest

import kvsim
from kvsim.calibration.timing import fit_costs
from tests.conftest import DEVICES, ROOT
from tests.rows import mooncake_row
from tests.test_cli import command

FORMAT_1 = ROOT / "tests" / "formats" / "calibration-1.json"


def test_a_fit_finds_the_costs_and_keeps_them_from_going_negative():
    assert fit_costs([(1, 10), (1, 20), (1, 50)], [7, 12, 27]) == pytest.approx([2, 0.5])
    assert fit_costs([(1, 10), (1, 20), (1, 50)], [4, 9, 24])[0] == 0


@pytest.mark.parametrize("device", DEVICES)
def test_the_command_writes_a_file_for_the_gpu_and_the_tiers(tmp_path, device):
    file, disk = tmp_path / "box.json", tmp_path / "disk"
    quick = ("--seconds", 0.1, "--size", "1MB", "--device", device)
    done = command("calibrate", "--out", file, "--disk", disk, *quick)
    assert f"--set gpu={file} --set tiers.ssd={file}" in done.stdout, done.stderr
    assert not list(disk.iterdir())
    settings = {"trace.sessions": 2, "model": "smollm2-135m", "gpu": file, "tiers.ssd": file}
    summary = kvsim.run(settings).summary
    ssd, measured = summary["config"]["tiers"]["ssd"], json.loads(file.read_text())["ssd"]
    page_s = 368_640 / measured["read_bytes_per_s"] + measured.get("page_s", 0)
    assert float(ssd["read_bandwidth"][:-4]) == pytest.approx(368_640 / page_s / 1e9, 1e-3)
    assert ssd["path"] == str(disk)
    assert "calibrated" in summary["basis"]["latency"]


def test_a_file_of_format_1_sets_step_and_transfer_times(run_rows):
    rows = [mooncake_row(0, [1, 2]), mooncake_row(400, [1, 2])]
    result = run_rows(rows, {"tiers.ssd": FORMAT_1}, gpu=FORMAT_1, model="smollm2-135m")
    load_s = 1024 * 23_040 / 1e9 + 0.001
    assert [row["ttft_s"] for row in result.rows] == pytest.approx([0.01 + 1.024, load_s + 0.011])


def test_a_tiers_own_value_wins_over_its_calibration(run_rows):
    tiers = {"ssd": {"calibration": FORMAT_1, "latency": "1s"}}
    ssd = run_rows([mooncake_row(0, [1])], tiers=tiers).summary["config"]["tiers"]["ssd"]
    assert (ssd["latency"], ssd["write_bandwidth"]) == ("1s", "0.5GB/s")


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"kvsim_calibration": 99}', "upgrade kvsim"), ("{}", "missing"), ("a: 1", "not JSON")],
)
def test_a_file_that_is_no_calibration_is_neither_read_nor_replaced(tmp_path, text, message):
    (tmp_path / "box.json").write_text(text)
    with pytest.raises(kvsim.InputError, match=message):
        kvsim.run(gpu=tmp_path / "box.json")
    with pytest.raises(kvsim.InputError, match="choose another --out"):
        kvsim.calibrate(tmp_path / "box.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"settings": {', '"settings": {"router": "code.py:Run", ', "settings"),
        ('"token_s": 0.001', '"token_s": -1', "token_s cannot be -1"),
        ('"flops": 1e12', '"flops": 1e-320', "gpu.flops"),
    ],
)
def test_a_calibration_holds_only_possible_rates_and_its_own_settings(tmp_path, old, new, message):
    (tmp_path / "box.json").write_text(FORMAT_1.read_text().replace(old, new))
    with pytest.raises(kvsim.InputError, match=message):
        kvsim.run(gpu=tmp_path / "box.json")
