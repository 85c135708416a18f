"""The store as a library."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
import torch

from kvsim import InputError
from kvsim.store import KVStore, Layout
from kvsim.store.layout import DTYPES
from tests.conftest import DEVICES
from tests.kv import LAYOUT, Clock, get, kv_for, open_store, prompt, put


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_every_bit_comes_back_from_every_tier(tmp_path, dtype, device):
    layout = Layout("odd", layers=3, kv_heads=1, head_dim=10, dtype=dtype, page_tokens=4)
    with open_store(tmp_path, layout, vram=16, host=32, device=device) as store:
        for name in range(5):
            put(store, prompt(name, 16))
        found = [get(store, prompt(name, 16)) for name in (4, 3, 0)]
    assert found == [(16, "vram"), (16, "host"), (16, "ssd")]


@pytest.mark.parametrize("device", DEVICES)
def test_large_transfers_pass_through_staging_buffers(tmp_path, device):
    layout = Layout("wide", layers=8, kv_heads=8, head_dim=128, page_tokens=16)
    with open_store(tmp_path, layout, vram=1024, ssd=4096, device=device) as store:
        store._storage.pool.staged = True  # as on a GPU
        put(store, list(range(1024)))
        store.offload()
        put(store, prompt(7, 1024))
        assert get(store, list(range(1024))) == (1024, "ssd")


def test_a_hit_is_the_longest_prefix_in_whole_pages(tmp_path):
    with open_store(tmp_path) as store:
        assert put(store, list(range(18))) == 16
        assert get(store, list(range(30))) == (16, "vram")
        assert get(store, [*range(11), 99, *range(12, 18)]) == (8, "vram")
        assert get(store, [99, *range(1, 18)]) == get(store, []) == (0, None)


def test_a_hit_names_each_tier_that_it_came_from(tmp_path):
    with open_store(tmp_path) as store:
        put(store, prompt(1, 24))
        store.offload()
        store.load(prompt(1, 8))
        assert store.get(prompt(1, 24)).tokens_by_tier == {"vram": 8, "ssd": 16}


def test_workspaces_share_nothing_even_after_a_restart(tmp_path):
    with open_store(tmp_path) as store:
        put(store, prompt(1, 8), "a")
        put(store, prompt(1, 4), "b")
    with open_store(tmp_path) as store:
        assert [get(store, prompt(1, 8), name)[0] for name in ("a", "b", "")] == [8, 4, 0]


@pytest.mark.parametrize(("minutes", "tier"), [(4, "vram"), (6, "ssd"), (59, "ssd"), (61, None)])
def test_a_prompt_is_in_vram_for_5_minutes_and_on_ssd_for_an_hour(tmp_path, minutes, tier):
    clock = Clock()
    with open_store(tmp_path, clock=clock) as store:
        put(store, prompt(1, 8))
        clock.now_s += minutes * 60
        assert get(store, prompt(1, 8))[1] == tier


def test_a_hit_restarts_the_hour_for_the_next_process_too(tmp_path):
    clock = Clock()
    with open_store(tmp_path, clock=clock) as store:
        put(store, prompt(1, 16))
        clock.now_s += 50 * 60
        get(store, prompt(1, 8))
    clock.now_s += 50 * 60
    with open_store(tmp_path, clock=clock) as store:
        assert get(store, prompt(1, 16)) == (8, "ssd")


def test_an_idle_store_spills_and_then_frees_its_disk_space(tmp_path):
    def wait_for(size_bytes):
        for _ in range(600):
            if slab.stat().st_size == size_bytes:
                return True
            time.sleep(0.05)

    clock = Clock()
    with open_store(tmp_path, clock=clock) as store:
        put(store, prompt(1, 16))
        slab = next(tmp_path.rglob("*.kvslab"))
        clock.now_s += 301
        assert wait_for(4 * LAYOUT.page_bytes)
        clock.now_s += 3600
        assert wait_for(0)


def test_a_prompt_longer_than_vram_keeps_its_start(tmp_path):
    with open_store(tmp_path, vram=16) as store:
        assert put(store, prompt(1, 40)) == 16
        assert get(store, prompt(1, 40)) == (16, "vram")


def test_a_result_is_the_callers_own_for_as_long_as_any_view_of_it_lives(tmp_path):
    with open_store(tmp_path, vram=8) as store:
        put(store, prompt(1, 8))
        store.get(prompt(1, 8)).kv.zero_()
        keys = store.get(prompt(1, 8)).kv[0, 0]
        for name in range(2, 6):
            put(store, prompt(name, 8))
            get(store, prompt(name, 8))
    assert torch.equal(keys.view(torch.int16), kv_for(prompt(1, 8))[0, 0].view(torch.int16))


def test_kv_may_be_pairs_with_a_batch_of_one_and_ids_a_tensor(tmp_path):
    with torch.inference_mode():
        store = open_store(tmp_path)
    pairs = [(keys[None], values[None]) for keys, values in kv_for(prompt(1, 8))]
    store.put(torch.tensor([prompt(1, 8)]), pairs)
    assert get(store, prompt(1, 8)) == (8, "vram")


def test_threads_get_only_right_tensors(tmp_path):
    def work(seed):
        random, tokens = Random(seed), 0
        for _ in range(150):
            ids = [random.randrange(2) for _ in range(4)] * random.randint(1, 8)
            tokens += get(store, ids)[0]
            put(store, ids)
        return tokens

    with open_store(tmp_path, vram=32, host=48, ssd=128) as store, ThreadPoolExecutor(6) as pool:
        tokens = sum(pool.map(work, range(6)))
        by_tier = store.stats()["read_tokens_by_tier"]
    assert sum(by_tier.values()) == tokens
    assert all(by_tier.values())


def test_prompts_that_no_tier_holds_are_forgotten(tmp_path):
    with open_store(tmp_path, vram=8, ssd=16) as store:
        for name in range(100):
            get(store, prompt(-name, 8))
            put(store, prompt(name, 8))
        store.stats()
        assert len(store._storage.tree) <= 3


def test_a_store_that_nobody_refers_to_lets_go_of_its_files(tmp_path):
    store = open_store(tmp_path)
    put(store, prompt(1, 8))
    store.flush()
    del store
    gc.collect()
    assert get(open_store(tmp_path), prompt(1, 8)) == (8, "ssd")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_it_says_that_it_uses_the_cpu(caplog):
    assert KVStore(LAYOUT, vram="1MB", ssd=None).device.type == "cpu"
    assert "no CUDA GPU" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vram": "1 PB"}, "does not fit on cpu"),
        ({"vram": 100}, "less than one page"),
        ({"vram": "unlimited"}, "cannot be unlimited"),
        ({"ssd": "lots"}, "ssd: cannot read"),
        ({"vram_ttl": 0}, "too short"),
        ({"device": "cuda:99"}, "this machine has cpu"),
        ({"path": "/dev/null/x"}, "choose another path"),
    ],
)
def test_a_bad_option_is_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        KVStore(LAYOUT, **{"vram": "1MB", "path": tmp_path, "device": "cpu"} | options)


@pytest.mark.parametrize(
    "kv", [kv_for([1] * 4), kv_for([1] * 8).float(), kv_for([1] * 8)[:1]], ids=range(3)
)
def test_kv_of_another_length_dtype_or_shape_is_refused(tmp_path, kv):
    with open_store(tmp_path) as store, pytest.raises(InputError, match="2 layers"):
        store.put([1] * 8, kv)


def test_staging_buffers_made_in_inference_mode_work_outside_it(tmp_path):
    with open_store(tmp_path) as store:
        store._storage.pool.staged = True  # as on a GPU
        for name, inference in enumerate([True, False]):
            with torch.inference_mode(inference):
                put(store, prompt(name, 8))
                store.offload()
                assert get(store, prompt(name, 8)) == (8, "ssd")


def test_a_prefix_keeps_its_own_last_use_through_a_restart(tmp_path):
    with open_store(tmp_path, clock=(clock := Clock())) as store:
        put(store, prompt(1, 16))
        clock.now_s += 1800
        get(store, prompt(1, 8))
    with open_store(tmp_path, clock=clock) as store:
        clock.now_s += 1900
        assert get(store, prompt(1, 16)) == (8, "ssd")


def test_stats_count_what_was_read_missed_held_and_spilled(tmp_path):
    with open_store(tmp_path, vram=16, host=20) as store:
        for name in (1, 2, 3):
            put(store, prompt(name, 12))
        for name, tokens in ((3, 14), (9, 7), (1, 12)):
            get(store, prompt(name, tokens))
        store.flush()
        stats, page = store.stats(), LAYOUT.page_bytes
    assert sum(stats["read_tokens_by_tier"].values()) == 24 and stats["missed_tokens"] == 9
    assert stats["held_bytes"] == {"vram": 4 * page, "host": 5 * page, "ssd": 9 * page}
    assert stats["spilled_bytes"]["ssd"] == 9 * page <= stats["spilled_bytes"]["host"]
    assert (stats["corrupt_blocks"], stats["spill_error"], stats["device"]) == (0, None, "cpu")
    with pytest.raises(InputError, match="closed"):
        store.stats()
