"""A cache may forget. It may never return wrong tensors."""

import errno
import multiprocessing
import os
import shutil
import sys
import tarfile
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import count
from random import Random
from types import SimpleNamespace

import pytest
import torch
from xxhash import xxh3_64_digest

from kvsim import InputError
from kvsim.store import KVStore
from tests.conftest import DEVICES, ROOT
from tests.kv import LAYOUT, Clock, get, open_store, prompt, put

IDS = list(range(32))


@pytest.fixture
def files(tmp_path):
    """The slab and the index of a closed store that holds the 8 pages of IDS."""
    with open_store(tmp_path) as store:
        put(store, IDS)
    return {kind: next(tmp_path.rglob(f"*.kv{kind}")) for kind in ("slab", "index")}


def flip(path, offset):
    with open(path, "r+b") as file:
        byte = os.pread(file.fileno(), 1, offset)[0]
        os.pwrite(file.fileno(), bytes([byte ^ 16]), offset)


DAMAGE = {
    "flipped page": (lambda files: flip(files["slab"], 3 * 4096 + 77), 12),
    "truncated slab": (lambda files: os.truncate(files["slab"], 5 * 4096 + 9), 20),
    "deleted slab": (lambda files: files["slab"].unlink(), 0),
    "deleted index": (lambda files: files["index"].unlink(), 0),
}


@pytest.mark.parametrize("while_open", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_a_counted_miss_that_the_next_put_mends(tmp_path, files, damage, while_open):
    harm, tokens_left = DAMAGE[damage]
    store = open_store(tmp_path) if while_open else None
    harm(files)
    with store or open_store(tmp_path) as store:
        assert get(store, IDS)[0] == tokens_left
        assert store.stats()["corrupt_blocks"] > 0
        put(store, IDS)
    with open_store(tmp_path) as store:
        assert get(store, IDS) == (32, "ssd")
        assert store.stats()["corrupt_blocks"] == 0


def test_a_store_whose_folder_is_deleted_starts_again(tmp_path, files):
    with open_store(tmp_path) as store:
        shutil.rmtree(tmp_path)
        assert get(store, IDS) == (0, None)
        put(store, IDS)
    assert get(open_store(tmp_path), IDS) == (32, "ssd")


def test_any_flipped_bit_or_cut_in_the_index_loses_only_the_pages_from_there_on(tmp_path, files):
    saved = {path: path.read_bytes() for path in files.values()}
    for offset in range(0, len(saved[files["index"]]), 5):
        for harm in (flip, os.truncate):
            for path, data in saved.items():
                path.write_bytes(data)
            harm(files["index"], offset)
            record = offset // 72 - 1  # after the header
            pages = 8 if record < 0 and harm is flip else max(0, record)
            with open_store(tmp_path) as store:
                assert get(store, IDS)[0] == 4 * pages
                assert (store.stats()["corrupt_blocks"] > 0) == (pages < 8)


@pytest.mark.parametrize(
    "change",
    [{"model": "other"}, {"dtype": torch.float16}, {"layers": 1, "kv_heads": 4}],
    ids=str,
)
def test_files_of_another_model_dtype_or_layout_are_never_served(tmp_path, files, change):
    other = replace(LAYOUT, **change)
    with open_store(tmp_path, other) as store:
        assert get(store, IDS) == (0, None)
        folder = store.stats()["path"]
    for path in files.values():
        shutil.copy(path, folder)
    assert get(open_store(tmp_path, other), IDS) == (0, None)
    assert get(open_store(tmp_path), IDS) == (32, "ssd")


def test_files_of_format_1_open_whole(tmp_path):
    with tarfile.open(ROOT / "tests" / "formats" / "spill-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert get(open_store(tmp_path, clock=Clock()), IDS[:8], "team") == (8, "ssd")


def test_files_of_a_later_format_are_refused_and_left_alone(tmp_path, files):
    header = b"kvsim-kv" + (2).to_bytes(8, "little") + bytes(48)
    files["index"].write_bytes(header + xxh3_64_digest(header))
    with pytest.raises(InputError, match="upgrade kvsim"):
        open_store(tmp_path)
    assert files["slab"].stat().st_size == 8 * 4096


@pytest.mark.parametrize("call", ["pwritev", "pwrite", "ftruncate", "posix_fallocate"])
def test_a_failed_write_stops_spilling_with_one_message(tmp_path, files, monkeypatch, caplog, call):
    def fail(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with open_store(tmp_path, vram=32) as store:
        monkeypatch.setattr(os, call, fail, raising=False)
        for name in range(100, 105):
            put(store, prompt(name, 32))
            assert get(store, prompt(name, 32)) == (32, "vram")
        assert get(store, prompt(102, 32)) == (0, None)
        assert get(store, IDS) == (32, "ssd")
        assert "No space left" in store.stats()["spill_error"]
    assert [record.message.count("stopped spilling") for record in caplog.records] == [1]


def test_an_interrupted_load_leaves_the_store_usable(tmp_path, files, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    with open_store(tmp_path, vram=32) as store:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(os, "preadv", interrupt)
            store.get(IDS)
        assert get(store, IDS) == (32, "ssd")


def test_files_are_private_and_within_the_capacity_and_nothing_else_is_touched(tmp_path):
    (tmp_path / "mine.txt").write_text("keep")
    for capacity in (100_000, 30_000):
        with KVStore(LAYOUT, vram="40kB", ssd=capacity, path=tmp_path, device="cpu") as store:
            for name in range(20):
                put(store, prompt(name, 32))
                made = list(tmp_path.glob("*/*"))
                assert sum(path.stat().st_size for path in made) <= capacity
    assert sum(path.stat().st_size for path in made) > 25_000
    assert [path.stat().st_mode & 0o077 for path in (*made, made[0].parent)] == [0, 0, 0]
    assert (tmp_path / "mine.txt").read_text() == "keep"


def test_expired_pages_leave_the_disk_while_later_ones_stay(tmp_path):
    clock = Clock()
    with open_store(tmp_path, clock=clock) as store:
        for name in (1, 2):
            put(store, prompt(name, 32))
            store.offload()
            clock.now_s += 2000
        assert store.stats()["held_bytes"]["ssd"] == 8 * 4096
        assert not any(next(tmp_path.rglob("*.kvslab")).read_bytes()[: 8 * 4096])
        assert get(store, prompt(2, 32)) == (32, "ssd")


def test_a_file_system_without_direct_io_works(tmp_path, monkeypatch):
    def refuse_direct(path, flags, *arguments, real=os.open, **options):
        if flags & getattr(os, "O_DIRECT", 0):
            raise OSError(errno.EINVAL, "Invalid argument")
        return real(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", refuse_direct)
    with open_store(tmp_path) as store:
        put(store, IDS)
        store.offload()
        assert get(store, IDS) == (32, "ssd")


def conversation(number):
    return [0] * 8 + [number // 3 + 1] * 8 + [number % 3] * 8


def write_forever(path, first, flushed):
    store = open_store(path, vram=32, ssd=512)
    for number in count(first):
        put(store, conversation(number))
        store.flush()
        flushed.value = number


@pytest.fixture(scope="module")
def processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])
    return context


def start_writer(processes, path, first):
    flushed = processes.RawValue("q", -1)
    writer = processes.Process(target=write_forever, args=(path, first, flushed), daemon=True)
    writer.start()
    while flushed.value < 0:
        assert writer.is_alive()
        time.sleep(0.001)
    return writer, flushed


def test_a_second_process_is_locked_out(tmp_path, processes):
    writer, _ = start_writer(processes, tmp_path, 0)
    with pytest.raises(InputError, match="another store has these files open"):
        open_store(tmp_path)
    writer.kill()


def test_after_60_kills_at_random_moments_all_that_was_flushed_is_served(tmp_path, processes):
    random, first = Random(0), 0
    for _ in range(60):
        writer, flushed = start_writer(processes, tmp_path, first)
        time.sleep(random.uniform(0, 0.03))
        writer.kill()
        writer.join()
        last = flushed.value
        with open_store(tmp_path, vram=32, ssd=512) as store:
            # Oldest first, which keeps their order. The 128 pages hold the latest 20 for certain.
            numbers = range(max(0, last - 60), last + 2)
            found = {number: get(store, conversation(number))[0] for number in numbers}
            assert all(found[number] == 24 for number in range(max(first, last - 20), last + 1))
            assert store.stats()["corrupt_blocks"] == 0
        first = last + 2
    assert first > 128  # so slots were being reused


def test_a_folder_that_cannot_be_locked_is_refused_with_the_cause(tmp_path, monkeypatch):
    def fail(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", fail)
    with pytest.raises(InputError, match=r"No locks available.*local disk"):
        open_store(tmp_path)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("call", [put, get, lambda store, _: store.offload()])
def test_after_ctrl_c_on_entry_to_any_function_the_store_goes_on_serving(tmp_path, call):
    def interrupt(frame, event, argument):
        nonlocal left
        if "kvsim" in frame.f_globals["__name__"] and not (left := left - 1):
            raise KeyboardInterrupt

    prompts = [prompt(name, 16) for name in range(3)]
    for step in count(1):
        with open_store(tmp_path / str(step), vram=24, host=8) as store:
            for ids in prompts[:2]:
                put(store, ids)
            left = step
            sys.settrace(interrupt)
            with suppress(KeyboardInterrupt):
                call(store, prompts[2 * (call is put)])
            sys.settrace(None)
            for ids in prompts:
                get(store, ids)
                put(store, ids)
                assert get(store, ids) == (16, "vram")
        if left > 0:
            break
    assert step > 100


def slab_bytes(path):
    return sum(slab.stat().st_blocks * 512 for slab in path.rglob("*.kvslab"))


def test_opening_a_path_frees_other_layouts_pages_by_their_own_ttl(tmp_path):
    clock, other = Clock(), replace(LAYOUT, model="other")
    with open_store(tmp_path, other, clock=clock, ssd_ttl="2h") as store:
        for name in (1, 2):
            put(store, prompt(name, 32))
            store.offload()
            clock.now_s += 3000
    for pages in (16, 8, 0):
        open_store(tmp_path, clock=clock).close()
        assert slab_bytes(tmp_path) == pages * 4096
        clock.now_s += 2500
    assert len(list(tmp_path.iterdir())) == 1


def test_another_layout_that_is_open_is_left_alone(tmp_path):
    later = Clock()
    later.now_s += 86_400
    with open_store(tmp_path, clock=Clock()) as store:
        put(store, IDS)
        store.offload()
        open_store(tmp_path, replace(LAYOUT, model="other"), clock=later).close()
        assert get(store, IDS) == (32, "ssd")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(("minutes", "tokens"), [(59, 32), (61, 0)])
def test_time_goes_on_after_the_clock_jumps_ahead_and_back(tmp_path, minutes, tokens, restart):
    store = open_store(tmp_path, clock=(clock := Clock()))
    clock.now_s += 3e7
    store.stats()
    clock.now_s -= 3e7
    put(store, IDS)
    if restart:
        store.close()
    clock.now_s += minutes * 60
    assert get(open_store(tmp_path, clock=clock) if restart else store, IDS)[0] == tokens


def test_a_disk_that_is_too_small_shows_when_the_store_opens(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("kvsim.store.levels.free_bytes", lambda _: 20_000)
    with open_store(tmp_path) as store:
        assert "room for only 20 KB" in caplog.text
        put(store, IDS)
        store.offload()
        assert get(store, IDS) == (16, "ssd") and not store.stats()["spill_error"]


def test_a_network_file_system_is_refused(tmp_path, monkeypatch):
    mount = SimpleNamespace(device="server:/kv", mountpoint=str(tmp_path), fstype="nfs4")
    monkeypatch.setattr("psutil.disk_partitions", lambda all: [mount])
    with pytest.raises(InputError, match=r"network file system \(nfs4\)"):
        open_store(tmp_path / "kv")
    assert not list(tmp_path.iterdir())


def test_a_gpu_that_cannot_be_used_gives_the_cpu_or_a_clear_error(tmp_path, monkeypatch, caplog):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available\nand much advice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    assert open_store(tmp_path, device=None).device.type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(InputError, match=r"cuda:0 cannot be used: .*available; choose"):
        open_store(tmp_path, device="cuda:0")


@pytest.mark.parametrize("device", DEVICES)
def test_the_idle_thread_expires_files_and_leaves_the_gpu_alone(tmp_path, device):
    with open_store(tmp_path, clock=(clock := Clock()), device=device) as store:
        store._storage.pool.staged = True  # as on a GPU
        put(store, IDS)
        store.offload()
        clock.now_s += 3000
        put(store, prompt(1, 8))
        graph = torch.cuda.graph(torch.cuda.CUDAGraph()) if device == "cuda" else nullcontext()
        with graph:
            clock.now_s += 1000  # the first prompt expires, and the second is due to spill
            for _ in range(600):
                time.sleep(0.05 * bool(slab_bytes(tmp_path)))
            assert not slab_bytes(tmp_path)
        assert get(store, prompt(1, 8)) == (8, "ssd")
