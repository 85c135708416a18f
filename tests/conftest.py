import json
import os
from pathlib import Path

import pytest

import kvsim

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("KVSIM_DATA", ROOT.parent / "shared" / "data"))


@pytest.fixture(scope="session")
def mooncake():
    path = DATA / "mooncake" / "conversation_trace.jsonl"
    if not path.exists():
        stop = pytest.fail if os.environ.get("KVSIM_REQUIRE_DATA") else pytest.skip
        stop(
            "needs FAST25-release/traces/conversation_trace.jsonl from "
            "github.com/kvcache-ai/Mooncake, in $KVSIM_DATA/mooncake/"
        )
    return path


@pytest.fixture
def write_trace(tmp_path):
    def write(rows, name="trace.jsonl"):
        path = tmp_path / name
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


@pytest.fixture
def run_rows(write_trace):
    """Replay rows on one worker, unless the settings say otherwise."""

    def run(rows, *overrides, **settings):
        return kvsim.run({"trace": write_trace(rows), "workers": 1}, *overrides, **settings)

    return run
