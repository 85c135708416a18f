import json
import os
from pathlib import Path

import pytest
import torch

import kvsim

ROOT = Path(__file__).resolve().parents[1]
CASES = ROOT / "tests" / "cases"
DATA = Path(os.environ.get("KVSIM_DATA", ROOT.parent / "shared" / "data"))
_CASSETTES = "0xPlaygrounds/rig, crmne/ruby_llm, traceloop/openllmetry, DataDog/dd-trace-py"
SOURCES = {
    "mooncake": "kvcache-ai/Mooncake (FAST25-release/traces)",
    "claude-code": "YANGPuxu/claude-code-log, marot/spotter, d-kimuson/claude-code-viewer, "
    "uw-syfi/TraceLab",
    "anthropic-requests": _CASSETTES,
    "openai-requests": _CASSETTES,
    "codex": "uw-syfi/TraceLab",
    "weka": "callanjfox/kv-cache-tester",
    "azure": "Azure/AzurePublicDataset",
    "vllm-runs": "casys-kaist/LLMServingSim",
}
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_CUDA)]


def lacking(what):
    stop = pytest.fail if os.environ.get("KVSIM_REQUIRE_DATA") else pytest.skip
    stop(f"needs {what}")


@pytest.fixture(scope="session", autouse=True)
def temporary_cache_folder(tmp_path_factory):
    """Spill files stay out of the user's cache folder. Downloaded models stay in it."""
    cache = os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(Path(cache, "huggingface")))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def hub_model():
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except Exception:
        lacking(f"{MODEL} from huggingface.co")
    return MODEL


@pytest.fixture(scope="session")
def public_data():
    def find(name):
        if not (DATA / name).exists():
            lacking(f"$KVSIM_DATA/{name}, from these repositories on GitHub: {SOURCES[name]}")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def mooncake(public_data):
    return public_data("mooncake") / "conversation_trace.jsonl"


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
