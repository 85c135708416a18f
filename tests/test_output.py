"""kvsim removes only what it wrote, never an input, and tells no one where files lie."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
from base64 import b64decode
from contextlib import suppress
from random import Random

import pytest

import kvsim
from kvsim.views.private import WithoutFolders
from tests.conftest import CASES, ROOT
from tests.test_cli import command

NAMES = [
    *(
        f"{t}.{kind}"
        for t in ("points", "requests", "steps", "misses")
        for kind in ("csv", "parquet")
    ),
    *("kvsim.json", "audit.json", "plan.json", "report.html", "calibration.json", "notes.txt"),
    *("points/0123456789abcdef.json", "points/0123456789abcdef.steps.parquet"),
    *(".requests.csv.partial", "logs/usage.csv"),
]
COMMANDS = {
    "run": lambda log, csv, **saving: kvsim.run(trace=log, save_csv=csv, **saving),
    "sweep": lambda log, csv, **saving: kvsim.sweep(
        trace=log, sweep={"workers": [1, 2 + csv]}, jobs=1, save_csv=csv, **saving
    ),
    "audit": lambda log, csv, **saving: kvsim.audit(log, save_csv=csv, **saving),
    "plan": lambda log, csv, **saving: kvsim.plan(trace=log, **saving),
    "report": lambda log, csv, out, overwrite: kvsim.report(
        out, out / "notes.txt" if csv else None, overwrite=overwrite
    ),
}


@pytest.mark.parametrize("seed", range(3))
def test_no_command_changes_another_file_or_an_input(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(
        "kvsim.views.pictures.canvas.Picture.to_svg", lambda _: b""
    )  # which is slow
    random, outcomes = Random(seed), set()
    for number in range(10):
        out, mine = tmp_path / str(number), {}

        def leave(name, data, out=out, mine=mine):
            (out / name).parent.mkdir(parents=True, exist_ok=True)
            (out / name).write_bytes(data)
            mine[out / name] = data
            return out / name

        log = leave(random.choice(NAMES[-6:] * 3 + NAMES), (CASES / "usage.csv").read_bytes())
        for name, overwrite in random.sample([(n, o) for n in COMMANDS for o in (False, True)], 10):
            if random.random() < 0.3:  # a new file, or an edit of one of kvsim's
                own = [str(path.relative_to(out)) for path in out.rglob("[!.]*.*")]
                if out / (other := random.choice(NAMES + own)) != log:
                    leave(other, b"mine")
            try:
                COMMANDS[name](log, random.random() < 0.5, out=out, overwrite=overwrite)
                outcomes.add("ran")
            except kvsim.InputError:
                outcomes.add("refused")
            assert {path: path.read_bytes() for path in mine} == mine, (name, overwrite)
    assert outcomes == {"ran", "refused"}


@pytest.mark.parametrize("name", ["run", "audit", "plan", "sweep"])
def test_an_input_with_a_results_name_stops_the_command(tmp_path, name):
    log = shutil.copy(CASES / "usage.csv", tmp_path / "requests.csv")
    given = [log] if name == "audit" else ["--trace", log, "--set", "sweep.workers=1,2"]
    done = command(name, *given, "--out", tmp_path, "--overwrite")
    assert done.returncode == 2 and "is an input" in done.stderr
    assert list(tmp_path.iterdir()) == [log]


def test_overwrite_removes_all_of_kvsims_own_files(tmp_path):
    kvsim.run(trace=CASES / "usage.csv", out=tmp_path, save_csv=True)
    kvsim.plan(trace=CASES / "usage.csv", out=tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.rglob("[!.]*.*")] == ["plan.json"]


@pytest.mark.parametrize("kind", ["results", "audit", "plan"])
def test_a_folder_without_a_ledger_is_replaced_as_far_as_its_summary_vouches(tmp_path, kind):
    with tarfile.open(ROOT / "tests" / "formats" / f"{kind}-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "steps.csv").write_text("mine")
    kvsim.plan(trace=CASES / "usage.csv", out=tmp_path, overwrite=True)
    assert {path.name for path in tmp_path.rglob("[!.]*.*")} == {"plan.json", "steps.csv"}


def test_a_ledger_cannot_name_a_file_elsewhere(tmp_path):
    kvsim.plan(trace=CASES / "usage.csv", out=(out := tmp_path / "out"))
    copy, ledger = shutil.copy(out / "plan.json", tmp_path), out / ".kvsim-files"
    ledger.write_text(ledger.read_text() + ledger.read_text().split()[-2] + " ../plan.json\n")
    kvsim.run(trace=CASES / "usage.csv", out=out, overwrite=True)
    assert json.loads((tmp_path / copy).read_text())["kvsim_plan"] == 1


def test_a_folder_is_refused_while_another_process_has_it_and_free_once_that_is_killed(tmp_path):
    hold = f"from kvsim.output import writing\nwith writing({str(tmp_path)!r}): print(); input()"
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-u", "-c", hold], **pipes) as other:
        other.stdout.readline()
        for name in ("run", "sweep", "audit", "plan"):
            with pytest.raises(kvsim.InputError, match="in use"):
                COMMANDS[name](CASES / "usage.csv", False, out=tmp_path, overwrite=True)
        other.kill()
    assert kvsim.run(trace=CASES / "usage.csv", out=tmp_path).summary["requests"] == 2


def test_a_command_that_fails_leaves_no_folder(tmp_path):
    with suppress(kvsim.InputError):
        kvsim.run(trace=tmp_path / "gone.jsonl", out=tmp_path / "a" / "b")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["run", "audit", "plan", "sweep"])
def test_a_page_names_files_without_their_folders(tmp_path, name):
    (home := tmp_path / "private name").mkdir()
    log, out = home / "usage.csv", tmp_path / "out"
    log.write_bytes((CASES / "usage.csv").read_bytes() + b"broken,line\n")
    if name == "sweep":
        other = shutil.copy(CASES / "usage.csv", tmp_path)
        kvsim.sweep(
            sweep={"trace": [log, other]}, jobs=1, out=out, **{"tiers.ssd.path": home / "x"}
        )
    else:
        COMMANDS[name](log, False, out=out)
    page = kvsim.report(out).read_text()
    page += "".join(b64decode(svg).decode() for svg in re.findall(r'base64,([^"]*)', page))
    assert "usage.csv" in page and "private" not in page and tmp_path.name not in page


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (
            "/a/x.jsonl was left out, since /a b/c/y.gz has it",
            "x.jsonl was left out, since y.gz has it",
        ),
        ("~/routers/mine.py:Pick", "mine.py:Pick"),
        ("trace=ann/x.csv, workers=2", "trace=x.csv, workers=2"),
        ("C:\\Users\\ann\\x.csv:3: it has 2 cells", "x.csv:3: it has 2 cells"),
        ("Qwen/Qwen3-32B at 6GB/s and 3GB/s", "Qwen/Qwen3-32B at 6GB/s and 3GB/s"),
    ],
)
def test_only_folders_are_taken_out_of_a_text(text, shown):
    assert WithoutFolders()(text) == shown
