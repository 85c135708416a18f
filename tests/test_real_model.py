"""A real model, resumed from the store."""

import pytest
import torch
import transformers

import kvsim
from kvsim.store.hf import CachedModel, layout_of, load_model
from tests.conftest import DEVICES
from tests.rows import mooncake_row

IDS = torch.randint(10, 200, (203,), generator=torch.Generator().manual_seed(0)).tolist()
SMALL = {"vocab_size": 200, "hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


@pytest.fixture(scope="module", params=DEVICES)
def model(hub_model, request):
    return load_model(hub_model, torch.device(request.param), torch.float32)


def random_model(kind, **sizes):
    config = transformers.AutoConfig.for_model(kind, **SMALL, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def check_hits(model, path):
    with torch.no_grad():
        plain = model(torch.tensor([IDS], device=model.device)).logits[0, -1]
    with CachedModel(model, vram="32MB", path=path) as cached:
        cached.prefill(IDS[:150])
        from_vram = cached.resume(IDS)
    with CachedModel(model, vram="32MB", path=path) as cached:
        from_ssd = cached.resume(IDS)
    assert (from_vram.match.tier, from_ssd.match.tier) == ("vram", "ssd")
    assert from_vram.match.tokens == from_ssd.match.tokens == 144
    assert torch.equal(from_vram.logits, from_ssd.logits)
    assert (from_ssd.logits - plain).abs().max() < 1e-4


def test_logits_are_the_same_after_either_hit_and_without_a_cache(model, tmp_path):
    check_hits(model, tmp_path)


@pytest.mark.parametrize(
    ("kind", "sizes"), [("gpt2", {}), ("mistral", {"sliding_window": 40, "num_key_value_heads": 2})]
)
def test_other_architectures_resume_too(tmp_path, kind, sizes):
    check_hits(random_model(kind, **sizes), tmp_path)


def test_generation_after_a_hit_gives_the_same_reply(model, tmp_path):
    options = {"max_new_tokens": 6, "min_new_tokens": 6, "do_sample": False}
    plain = model.generate(torch.tensor([IDS], device=model.device), **options)[0, len(IDS) :]
    with CachedModel(model, vram="32MB", path=tmp_path) as cached:
        replies = [cached.generate(IDS, **options) for _ in range(2)]
        cached.store.offload()
        replies.append(cached.generate(IDS, **options))
        assert cached.store.stats()["read_tokens_by_tier"] == {"vram": 192, "ssd": 192}
    assert replies == [plain.tolist()] * 3


def test_one_changed_weight_makes_another_model():
    model = random_model("llama", intermediate_size=32)
    before = layout_of(model)
    assert layout_of(model) == before
    list(model.parameters())[3].data[0, 0] += 1
    assert layout_of(model).identity != before.identity


DYNAMIC = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
BY_LAYER = {"full_attention": DYNAMIC, "sliding_attention": DYNAMIC}


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("llama", {"rope_parameters": DYNAMIC}),
        ("gemma3_text", {"rope_parameters": BY_LAYER}),
        ("rwkv", {}),
    ],
)
def test_a_model_that_a_prefixs_kv_cannot_resume_is_refused(kind, options):
    with pytest.raises(kvsim.InputError, match="cannot resume"):
        layout_of(random_model(kind, intermediate_size=32, **options))


def test_generation_uses_the_store_whatever_cache_the_model_prefers():
    model = random_model("llama", intermediate_size=32)
    plain = model.generate(torch.tensor([IDS]), max_new_tokens=3)[0, len(IDS) :]
    model.generation_config.cache_implementation = "static"
    with CachedModel(model, vram="1MB", ssd=None) as cached:
        assert cached.generate(IDS, max_new_tokens=3) == plain.tolist()


@pytest.mark.parametrize("device", DEVICES)
def test_live_replay_measures_first_tokens_with_a_real_model(run_rows, tmp_path, device):
    random_model("llama", intermediate_size=32).save_pretrained(tmp_path / "model")
    rows = [mooncake_row(0, [1, 2]), mooncake_row(9, [1, 2, 3]), mooncake_row(400, [1, 2, 3, 4])]
    summary = run_rows(rows, model=tmp_path / "model", tensors="model", devices=device).summary
    assert (summary["verified_bytes"], summary["corrupt_blocks"]) == (1536 * 512, 0)
    times = summary["live"]["ttft_alone_s"]
    assert {name: row["requests"] for name, row in times.items()} == {
        "miss": 1,
        "vram": 1,
        "ssd": 1,
    }
    assert all(row["measured_s"] > 0 < row["simulated_s"] for row in times.values())


@pytest.mark.parametrize("device", DEVICES)
def test_calibration_times_a_named_model(tmp_path, device):
    random_model("llama", intermediate_size=32).save_pretrained(tmp_path / "model")
    file = tmp_path / "box.json"
    kvsim.calibrate(file, model=str(tmp_path / "model"), size="1MB", seconds=0.1, device=device)
    settings = {"trace.sessions": 2, "gpu": file}
    basis = kvsim.run(settings, model=tmp_path / "model").summary["basis"]["latency"]
    assert "calibrated step times" in basis
    assert "hardware rates" in kvsim.run(settings, model="smollm2-135m").summary["basis"]["latency"]
