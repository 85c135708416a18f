"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest

import kvsim
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
        )
        if "venv" not in text
    ]


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("text", examples("python"))
def test_python_examples_run(text):
    done = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("text", examples("sh"))
def test_commands_run(text):
    for line in text.splitlines():
        done = subprocess.run([sys.executable, "-m", *shlex.split(line)], capture_output=True)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("text", examples("yaml"))
def test_configs_run(text, tmp_path):
    (tmp_path / "example.yaml").write_text(text)
    if "sweep:" in text:
        assert not any(point["error"] for point in kvsim.list_points("example.yaml"))
    assert kvsim.run("example.yaml").summary["hit_rate"] > 0


@pytest.mark.parametrize("text", examples("json"))
def test_traces_are_read(text, tmp_path):
    (tmp_path / "example.jsonl").write_text(text)
    assert kvsim.run(trace="example.jsonl").summary["requests"] == text.count("\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
