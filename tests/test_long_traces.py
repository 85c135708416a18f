"""A long trace is read in windows and replayed in level memory, with the same results."""

import tempfile
import tracemalloc

import pytest

import kvsim
from kvsim.config.loading import load_config
from kvsim.config.resolve import build_setup, load_trace
from kvsim.results import columns
from kvsim.sim.replay import Replay
from kvsim.traces import windows
from tests.rows import ONE_ENDLESS_TIER, mooncake_row
from tests.test_routers import hashed_chats


@pytest.fixture
def shrink_windows(monkeypatch):
    def shrink():
        monkeypatch.setattr(windows, "WINDOW_DRAFTS", 7)
        monkeypatch.setattr(windows, "WARM_KEYS", 100)
        monkeypatch.setattr(columns, "_PART_ROWS", 50)

    return shrink


@pytest.mark.parametrize("rules", ["two-tier", "anthropic", "vllm"])
@pytest.mark.parametrize("source", ["hashed", "chat"])
def test_windows_change_no_result(write_trace, shrink_windows, tmp_path, source, rules):
    trace = {"source": "chat", "sessions": 40}
    if source == "hashed":
        trace = {"source": write_trace(hashed_chats(3, 40, 3000, (100, 900), 2))}
    settings = {"trace": trace | {"scale": 1.5}, "rules": rules, "tiers.ssd.capacity": "2GB"}
    whole = kvsim.run(settings)
    rows, table = whole.rows, whole.requests
    shrink_windows()
    cut = kvsim.run(settings, out=tmp_path / "out")
    assert (cut.summary, cut.rows) == (whole.summary, rows)
    assert kvsim.load(tmp_path / "out").point(0).requests.equals(table)


def test_a_long_trace_says_so_if_it_cannot_have_its_temporary_file(
    run_rows, shrink_windows, monkeypatch, tmp_path
):
    shrink_windows()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(kvsim.InputError, match="set TMPDIR"):
        run_rows([mooncake_row(t, range(t, t + 50)) for t in range(20)])


@pytest.mark.parametrize("step", [1, -1])
def test_a_fork_at_every_turn_keeps_paths_short_in_either_order(write_trace, step):
    rows = [mooncake_row(t, [*range(n), -n]) for t, n in enumerate(range(1, 200)[::step])]
    config = load_config({"trace": write_trace(rows)})
    requests = load_trace(config, build_setup(config).book).requests
    assert max(len(request.path) for request in requests) < 10


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"router": "cache_aware", "rules": "anthropic"},
        {"eviction": "likely_reuse", "engine.write_policy": "second_use"},
        {"tiers": ONE_ENDLESS_TIER},
    ],
)
def test_a_replay_keeps_little_of_the_requests_that_have_ended(write_trace, settings):
    def held_bytes(count):
        turns = [
            (60 * n, [0, *range(n // 2 * 9 + 1, n // 2 * 9 + 3 + n % 2)]) for n in range(count)
        ]
        trace = write_trace([mooncake_row(*turn) for turn in turns])
        config = load_config(settings, {"trace": trace, "workers": 2})
        setup = build_setup(config)
        requests = load_trace(config, setup.book).requests
        tracemalloc.start()
        replay = Replay(setup, requests)
        replay.run()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return held

    assert (held_bytes(4000) - held_bytes(1000)) / 3000 < 150
