"""Sweeps: their axes, and that nothing is lost or different however they run."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from distributed import LocalCluster
from pandas.testing import assert_frame_equal

import kvsim
from kvsim.config import values
from kvsim.results import identity
from kvsim.sweeps import grid
from tests.conftest import ROOT
from tests.rows import mooncake_row
from tests.test_cli import command

TINY = {"trace": "chat", "trace.sessions": 20}
SWEEP = """
trace: {source: chat, sessions: 400}
tiers.vram.capacity: 4GB
sweep:
  workers: {from: 1, to: 4}
  router: [sticky, random]
  tiers.ssd: [null, {capacity: 9GB}]
"""


def points(**sweep):
    return [
        {k: v for k, v in p.items() if k != "error"} for p in kvsim.list_points(TINY, sweep=sweep)
    ]


@pytest.mark.parametrize(
    ("key", "given", "labels"),
    [
        ("workers", {"from": 2, "to": 4}, [2, 3, 4]),
        ("workers", "2, 4", [2, 4]),
        ("seed", {"from": 10**12, "to": 10**12 + 1}, [10**12, 10**12 + 1]),
        ("workers", range(1, 3), [1, 2]),
        (
            "tiers.ssd.capacity",
            {"from": "250GB", "to": "1TB", "factor": 2},
            ["250GB", "500GB", "1000GB"],
        ),
        ("tiers.ssd.capacity", "460,800 tokens,1TB", ["460,800 tokens", "1TB"]),
        ("tiers.ssd.ttl", {"from": "30m", "to": "1h", "step": "15m"}, ["30m", "45m", "60m"]),
        ("router.load_weight", {"from": 0.1, "to": 0.3, "points": 3}, [0.1, 0.2, 0.3]),
    ],
)
def test_an_axis_is_a_list_or_a_range_with_units(key, given, labels):
    assert [point[key] for point in points(**{key: given})] == labels


def test_axes_multiply_and_the_keys_of_a_named_axis_vary_together(tmp_path):
    fleets = [{"workers": 2, "gpus_per_worker": 1}, {"workers": 1, "gpus_per_worker": 2}]
    sweep = {"fleet": fleets, "tiers": {"ssd": {"ttl": ["5m", "1h"]}}}
    table = kvsim.sweep(TINY, sweep=sweep, out=tmp_path, jobs=1).points
    configs = [json.loads(text) for text in table["config"]]
    found = [(c["workers"], c["gpus_per_worker"], c["tiers"]["ssd"]["ttl"]) for c in configs]
    assert found == [(2, 1, "5m"), (2, 1, "1h"), (1, 2, "5m"), (1, 2, "1h")]
    assert list(table["workers"]) == [2, 2, 1, 1]
    alone = kvsim.run(configs[2]).summary
    assert (table["hit_rate"][2], table["ttft_p99_s"][2]) == (
        alone["hit_rate"],
        alone["ttft_s"]["p99"],
    )


def test_a_file_extends_its_base_and_the_command_line_pins_an_axis(tmp_path):
    (tmp_path / "base.yaml").write_text(SWEEP)
    (tmp_path / "more.yaml").write_text(
        "sweep: {workers: [7], tiers.ssd: null}\nextends: base.yaml"
    )
    assert [p["router"] for p in kvsim.list_points(tmp_path / "more.yaml")] == ["sticky", "random"]
    assert kvsim.list_points(tmp_path / "more.yaml", router="random") == [
        {"workers": 7, "error": None}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sweep:\n  wrkers: [1]", "c.yaml:2: .*did you mean 'workers'"),
        ("sweep:\n  workers: [1]\n  tiers.ssd.capacity: [1TB, 2TX]", "c.yaml:3: .*'2TX'"),
        ("sweep:\n  workers: []", "c.yaml:2: .*list the values"),
        ("sweep: [workers]", "list the values"),
        ("sweep: {workers: {from: 4, to: 1}}", "does not rise"),
        ("sweep: {tiers.ssd.ttl: {from: 1m, to: 1h}}", "one of step, factor and points"),
        ("sweep: {tiers.ssd.ttl: {from: 1m, to: 1GB, points: 3}}", "one kind of unit"),
        ("sweep: {seed: {from: 1, to: 200}, workers: {from: 1, to: 200}}", "over the limit"),
        ("sweep: {workers: [1], fleet: [{workers: 2}]}", "both set workers"),
        ("sweep: {trace: [chat, gone.jsonl]}", "gone.jsonl"),
        ("sweep: {seed: {from: 1, to: 9, points: 1.5}}", "a whole one"),
        ("workers: 1", "nothing to sweep"),
        ("extends: c.yaml", "extends itself"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_runs(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(kvsim.InputError, match=message):
        kvsim.sweep(tmp_path / "c.yaml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/sweep-*")), ids=lambda path: path.stem)
def test_every_point_of_the_shipped_sweeps_can_run(path):
    assert {point["error"] for point in kvsim.list_points(path)} == {None}


def test_the_trace_is_read_once(tmp_path, monkeypatch):
    calls, real = [], grid.load_trace
    monkeypatch.setattr(grid, "load_trace", lambda *given: calls.append(1) or real(*given))
    kvsim.sweep(
        TINY, sweep={"workers": [1, 2], "router": ["sticky", "random"]}, out=tmp_path, jobs=1
    )
    assert calls == [1]


def test_a_calibration_is_read_once(monkeypatch):
    calls, real = [], values.read_calibration
    monkeypatch.setattr(values, "read_calibration", lambda path: calls.append(1) or real(path))
    kvsim.list_points(TINY, gpu=ROOT / "tests/formats/calibration-1.json", sweep={"seed": [1, 2]})
    assert calls == [1]


def test_a_sweep_resumes_from_another_working_folder(tmp_path, monkeypatch, caplog):
    shutil.copy(ROOT / "tests/formats/calibration-1.json", tmp_path / "box.json")
    (tmp_path / "c.yaml").write_text("gpu: box.json\ntiers.ssd: box.json\nsweep.workers: [1]")
    kvsim.sweep(tmp_path / "c.yaml", TINY, out=tmp_path / "out")
    monkeypatch.chdir(tmp_path)
    kvsim.sweep("c.yaml", TINY, out="out")
    assert "1 of 1 points are saved already" in caplog.text


def test_a_bad_scheduler_address_costs_no_results(tmp_path):
    options = {"sweep": {"workers": [1]}, "out": tmp_path, "overwrite": True}
    kvsim.sweep(TINY, **options)
    with pytest.raises(kvsim.InputError, match="--scheduler"):
        kvsim.sweep(TINY, scheduler="nothing://127.0.0.1", **options)
    assert kvsim.load(tmp_path).columns["error"] == [None]


def test_seeds_give_a_confidence_interval(tmp_path):
    tables = kvsim.sweep(TINY, sweep={"seed": [1, 2, 3]}, out=tmp_path, jobs=1)
    rates, (row,) = tables.points["hit_rate"], tables.intervals().to_dict("records")
    assert (row["mean"], row["seeds"]) == (pytest.approx(rates.mean()), 3)
    assert row["high"] - row["mean"] == pytest.approx(4.303 * rates.std() / 3**0.5) != 0


def test_a_failing_point_is_reported_and_the_others_go_on(tmp_path):
    sizes = "sweep.tiers.vram.capacity=1GB,1MB,2GB"
    done = command(
        "sweep", "--trace", "chat", "--set", "trace.sessions=5", "--set", sizes, "--out", tmp_path
    )
    assert done.returncode == 1 and "Point 1 failed" in done.stdout
    tables = kvsim.load(tmp_path)
    assert list(tables.points["hit_rate"].isna()) == [False, True, False]
    assert set(tables.requests["point"]) == {0, 2}


def test_earlier_results_are_kept_or_else_the_change_is_named(tmp_path, write_trace, monkeypatch):
    def run(**changes):
        settings = {"trace": trace, "sweep": {"workers": [1, 2]}} | changes
        ran = []
        kvsim.sweep(
            None, out=tmp_path / "out", jobs=1, progress=lambda *_: ran.append(1), **settings
        )
        return len(ran)

    trace = write_trace([mooncake_row(0, [1])])
    assert (run(), run(), run(sweep={"workers": [1, 2, 3]})) == (2, 0, 1)
    with pytest.raises(kvsim.InputError, match=r"another config \(workers was 3\)"):
        run()
    assert run(overwrite=True) == 2
    with pytest.raises(kvsim.InputError, match=r"another config \(gpu was h100\)"):
        run(gpu="h200")
    with monkeypatch.context() as patch, pytest.raises(kvsim.InputError, match="kvsim version"):
        for module in (identity, kvsim.results.folder):
            patch.setattr(module, "code_hash", lambda: "edited")
        run()
    write_trace([mooncake_row(0, [2])])
    with pytest.raises(kvsim.InputError, match="another trace"):
        run()
    assert kvsim.load(tmp_path / "out").points["error"].isna().all()


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial")
    (folder / "c.yaml").write_text(SWEEP)
    return folder / "c.yaml", kvsim.sweep(folder / "c.yaml", out=folder / "out", jobs=1)


def assert_same(tables, expected):
    assert expected.points["error"].isna().all()
    for name in ("points", "requests", "steps"):
        assert_frame_equal(getattr(tables, name), getattr(expected, name), check_exact=True)


def test_a_parallel_sweep_gives_the_same_tables_though_a_process_is_killed(serial, tmp_path):
    def kill_one(done, total):
        if done == 2:
            workers = [p for p in psutil.Process().children() if "popen_loky" in str(p.cmdline())]
            workers[0].kill()

    assert_same(kvsim.sweep(serial[0], out=tmp_path, jobs=2, progress=kill_one), serial[1])


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_sweep_resumes_to_the_same_tables(serial, tmp_path, how):
    arguments = ["sweep", str(serial[0]), "--out", str(tmp_path), "--jobs", "2"]
    # A test run in the background starts with Ctrl-C ignored.
    main = "import signal; signal.signal(2, signal.default_int_handler); import kvsim.__main__"
    line = [sys.executable, "-c", main, *arguments]
    process = subprocess.Popen(line, stderr=subprocess.PIPE, text=True)
    while not list(tmp_path.glob("points/*.json")):
        assert process.poll() is None
        time.sleep(0.005)
    process.send_signal(how)
    # Its workers hold the pipe too, so this also waits for them to end.
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert "not run yet" in list(kvsim.load(tmp_path).points["error"])
    assert "of 16 points are saved already" in command(*arguments).stderr
    assert_same(kvsim.load(tmp_path), serial[1])


def test_a_dask_cluster_gives_the_same_tables_though_a_worker_is_killed(serial, tmp_path):
    def kill_one(done, total):
        if done == 3:
            os.kill(cluster.workers[0].pid, signal.SIGKILL)

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        tables = kvsim.sweep(
            serial[0], out=tmp_path, scheduler=cluster.scheduler_address, progress=kill_one
        )
    assert_same(tables, serial[1])


def test_a_point_runs_without_the_users_files(write_trace):
    from kvsim.sweeps.executors import run_task

    trace = write_trace([mooncake_row(0, [1])])
    _, (task,) = grid.plan_tasks({"trace": trace, "sweep": {"workers": [1]}})
    trace.unlink()
    assert run_task(task, identity.code_hash()).summary["requests"] == 1
    assert "another version" in run_task(task, "other").summary["error"]
