"""The command, run as a user runs it."""

import json
import os
import subprocess
import sys

import pytest

import kvsim
from tests.rows import mooncake_row

SMALL = ("--set", "trace.sessions=10")


def command(*arguments, python=(), **environment):
    return subprocess.run(
        [sys.executable, *python, "-m", "kvsim", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )


def imported(*arguments):
    lines = command(*arguments, python=["-X", "importtime"]).stderr.splitlines()
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_json_is_the_librarys_summary_and_nothing_else():
    done = command("run", *SMALL, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == kvsim.run(trace={"sessions": 10}).summary


def test_the_same_seed_gives_the_same_bytes_in_every_process():
    arguments = ("run", *SMALL, "--set", "router=random", "--set", "rules=vllm", "--json")
    first, second = (command(*arguments, PYTHONHASHSEED=seed).stdout for seed in "12")
    assert first == second != ""


def test_the_summary_shows_tiers_causes_latency_and_what_is_simulated():
    text = command("run", *SMALL).stdout
    for expected in ["Hit rate", "8 x 2 TB = 16 TB", "never sent before", "first token", "assumed"]:
        assert expected in text


def test_bad_input_exits_2_with_one_line_and_no_output():
    done = command("run", "--set", "wrkers=2", "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize("arguments", [("run", *SMALL), ("run", *SMALL, "--json"), ("schema",)])
def test_a_closed_pipe_is_quiet_and_any_other_failed_output_is_named(arguments):
    def run(stdout):
        line = [sys.executable, "-m", "kvsim", *arguments]
        done = subprocess.run(line, stdout=stdout, stderr=subprocess.PIPE, text=True)
        os.close(stdout)
        return done.returncode, done.stderr.partition("output:")[0]

    reader, writer = os.pipe()
    os.close(reader)
    assert run(writer) == (141, "")
    assert run(os.open(os.devnull, os.O_RDONLY)) == (2, "kvsim: cannot write to standard ")


@pytest.mark.parametrize("name", ["run", "audit", "plan", "sweep"])
def test_a_bad_out_is_refused_before_the_input_is_read(name, tmp_path):
    (tmp_path / "file").write_text("mine")
    done = command(
        name,
        *["--trace"] * (name != "audit"),
        tmp_path / "gone",
        "--out",
        tmp_path / "file",
        "--overwrite",
    )
    assert done.returncode == 2 and "choose another --out" in done.stderr


def test_names_stay_text_in_the_terminal(write_trace):
    path = write_trace([mooncake_row(0, [1])], "[bold]\x1b[31m.jsonl")
    assert r"[bold]\x1b[31m.jsonl" in command("run", "--trace", path).stdout
    assert "\x1b" not in command("run", "--trace", f"{path}.gone").stderr


def test_help_imports_no_library():
    modules = imported("--help")
    assert "kvsim" in modules
    assert not modules & {"msgspec", "simpy", "rich", "ruamel"}


def test_a_simulated_run_imports_no_heavy_library():
    modules = imported("run", *SMALL)
    assert "simpy" in modules
    assert not modules & {"torch", "pandas", "matplotlib", "numpy"}
