"""Live replay: the simulation's moves, really made."""

import json
import os
from itertools import islice

import msgspec
import pytest

import kvsim
from kvsim.config.model_files import find_model
from kvsim.live import LiveSpec, replay_live
from kvsim.store.pool import Pool
from tests.conftest import DEVICES, ROOT
from tests.rows import mooncake_row
from tests.scenarios import to_requests
from tests.test_against_reference import moved_pages, scenario
from tests.test_cli import command

RETURNING = [mooncake_row(0, [1, 2]), mooncake_row(400, [1, 2, 3])]


@pytest.fixture
def tiny(tmp_path):
    """Settings for a model with 256 bytes of KV a token."""
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 1, "vocab_size": 9}
    (tmp_path / "config.json").write_text(json.dumps({"num_hidden_layers": 1, **sizes}))
    return {"model": tmp_path / "config.json", "tiers.ssd.path": tmp_path / "spill"}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("timing", ["engine", "instant"])
def test_live_and_simulated_runs_agree_under_pressure(mooncake, tmp_path, tiny, timing, device):
    with mooncake.open() as file:
        (tmp_path / "slice.jsonl").write_text("".join(islice(file, 500)))
    sizes = {"vram": "130k tokens", "host": "300k tokens", "ssd": "1.5M tokens"}
    settings = {"trace": tmp_path / "slice.jsonl", "workers": 2, "timing": timing, **tiny}
    settings |= {f"tiers.{name}.capacity": size for name, size in sizes.items()}
    simulated, live = kvsim.run(settings), kvsim.run(settings, tensors="real", devices=device)
    assert live.rows == simulated.rows
    assert live.summary["tiers"] == simulated.summary["tiers"]
    loaded = [tier["loaded_bytes"] for tier in simulated.summary["tiers"].values()][1:]
    assert all(loaded) and simulated.summary["missed_tokens"]["evicted"]
    assert (live.summary["verified_bytes"], live.summary["corrupt_blocks"]) == (sum(loaded), 0)
    assert not list((tmp_path / "spill").iterdir())


def test_the_store_follows_forks_preemptions_and_shared_devices(tmp_path):
    spec = LiveSpec(find_model("smollm2-135m"), False, ["cpu"])
    for seed in range(300):
        prompts, setup = scenario(seed, vary=seed % 2)
        size = 8 * setup.page_tokens
        tiers = [
            msgspec.structs.replace(
                tier,
                read_bytes_per_s=tier.read_bytes_per_s * size,
                write_bytes_per_s=tier.write_bytes_per_s * size,
                in_memory=tier is not setup.tiers[-1],
                path=str(tmp_path),
            )
            for tier in setup.tiers
        ]
        setup = msgspec.structs.replace(setup, tiers=tiers, page_bytes=size)
        replay, found = replay_live(setup, to_requests(prompts, setup), spec, None)
        assert found["corrupt_blocks"] == 0, seed
        levels = zip(tiers, moved_pages(replay.fleet), found["tiers"].values(), strict=True)
        for kind, level, tier in list(levels)[1:]:
            moved = [size * sum(pages) for pages in zip(*level, strict=True)]
            assert [tier[way]["size_bytes"] for way in ("spills", "loads")] == moved, seed
            assert tier["allocated_bytes"] <= kind.capacity_pages * size * len(level)


def test_a_block_damaged_on_disk_is_counted_and_recomputed(run_rows, tiny, monkeypatch):
    def damage_then_read(file, buffers, offset, real=os.preadv):
        size_bytes = real(file, buffers, offset)
        buffers[0][0] ^= 1
        return size_bytes

    monkeypatch.setattr(os, "preadv", damage_then_read)
    summary = run_rows(RETURNING, tiny, tensors="real").summary
    assert (summary["corrupt_blocks"], summary["verified_bytes"]) == (1, 63 * 4096)
    assert "did not come back as written" in summary["notes"][-1]


def test_a_wrong_page_is_caught_where_no_checksum_covers_it(run_rows, tiny, monkeypatch):
    tiers = {"host": {"capacity": "1GB"}}
    copies = []

    def swap_on_load(pool, sources, other, targets, real=Pool.copy_to):
        copies.append(len(sources))
        real(pool, sources, other, targets[::-1] if len(copies) > 1 else targets)

    monkeypatch.setattr(Pool, "copy_to", swap_on_load)
    summary = run_rows(RETURNING, tiny, tiers=tiers, tensors="real").summary
    assert (summary["corrupt_blocks"], summary["verified_bytes"]) == (64, 0)


def test_a_set_up_too_large_for_this_machine_is_refused_with_the_numbers(run_rows, tmp_path):
    rows = [mooncake_row(n, range(1000 * n, 1000 * n + 1000)) for n in range(200)]
    tiers = {"vram": {"capacity": "unlimited"}, "ssd": {"path": tmp_path / "spill"}}
    with pytest.raises(kvsim.InputError, match=r"needs 13.4 TB for vram in .*, which has .* free"):
        run_rows(rows, tiers=tiers, timing="instant", tensors="real")
    assert not (tmp_path / "spill").exists()


@pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="needs a file system held in memory")
def test_a_file_system_held_in_memory_is_flagged(run_rows, tiny):
    summary = run_rows(RETURNING, tiny, {"tiers.ssd.path": "/dev/shm"}, tensors="real").summary
    assert summary["live"]["tiers"]["ssd"]["in_memory"] and summary["verified_bytes"]
    assert "held in memory" in summary["notes"][-1]


def test_the_files_of_a_killed_replay_are_removed_by_the_next(run_rows, tiny, tmp_path):
    left = tmp_path / "spill" / "kvsim-scratch-1"
    left.mkdir(parents=True)
    (left / "pages.kvslab").touch()
    (left / "notes.txt").touch()
    run_rows(RETURNING, tiny, tensors="real")
    assert [path.name for path in left.iterdir()] == ["notes.txt"]


def test_the_laptop_config_prints_measured_beside_simulated_times():
    done = command("run", ROOT / "configs" / "live-laptop.yaml")
    for expected in ["Real tensors on", " 0 corrupt blocks", "Measured", "Loads from ssd"]:
        assert expected in done.stdout, done.stderr
