"""A format, a router and an eviction policy are each one file and one line."""

import json
import sys

import pytest

import kvsim
from kvsim.cache import eviction
from kvsim.sim import routers
from kvsim.traces import formats

FILES = {
    formats: """
from kvsim.prefix.hashing import id_keys
from kvsim.request import Request
from kvsim.traces.draft import Draft
from kvsim.traces.reader import TraceReader

class Reader(TraceReader):
    recognises = staticmethod(lambda keys: "pages" in keys)

    def draft(self, row, line):
        tokens = 1024 * len(row["pages"])
        request = Request(line, row["at"], tokens, 1, tokens, 1024)
        return Draft(request, id_keys(row["pages"]), range(1024, tokens + 1, 1024))
""",
    routers: """
from kvsim.sim.routers.base import Router

class Fixed(Router):
    def __init__(self, spec, workers, uses, worker=0):
        super().__init__(spec, workers, uses)
        self.route = lambda request, now_s: worker
""",
    eviction: """
from kvsim.cache.eviction import Policy

class KeepFirst(Policy):
    def rank(self, request, now_s):
        return -now_s
""",
}


@pytest.fixture
def settings(tmp_path, monkeypatch):
    for package, code in FILES.items():
        (folder := tmp_path / package.__name__).mkdir()
        (folder / "added.py").write_text(code)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(folder)])
        sys.modules.pop(f"{package.__name__}.added", None)
    monkeypatch.setattr(formats, "FORMATS", [*formats.FORMATS, "added"])
    monkeypatch.setitem(routers.ROUTERS, "fixed", "added.Fixed")
    monkeypatch.setitem(eviction.POLICIES, "keep_first", "added.KeepFirst")
    rows = (json.dumps({"at": 9 * n, "pages": [n % 3]}) for n in range(4))
    (tmp_path / "t.jsonl").write_text("\n".join(rows))
    return {
        "trace": tmp_path / "t.jsonl",
        "router": {"name": "fixed", "options": {"worker": 1}},
        "eviction": "keep_first",
        "workers": 2,
        "tiers": {"vram": {"capacity": "2048 tokens"}, "ssd": None},
    }


def test_they_work_in_run_sweep_plan_and_audit(settings, tmp_path):
    summary = kvsim.run(settings).summary
    assert (summary["hit_rate"], summary["prompt_tokens_by_worker"]) == (0.25, [0, 4096])
    swept = kvsim.sweep(
        settings, sweep={"eviction": ["lru", "keep_first"]}, out=tmp_path / "o", jobs=1
    )
    assert list(swept.points["hit_rate"]) == [0, 0.25]
    plan = kvsim.plan(settings, {"router.options.worker": 0}, targets={"hit_rate": 0.25}).summary
    assert plan["best"]["hit_rate"] == plan["ceiling_hit_rate"] == 0.25
    assert kvsim.audit(settings["trace"], settings).summary["hit_rate"] == 0.25
