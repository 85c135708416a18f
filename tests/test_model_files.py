"""A config.json, as kvsim reads it and as transformers does."""

import json

import pytest
import torch
import transformers

from kvsim.config.model_files import find_model

FAMILIES = "llama mixtral qwen2_moe qwen3_moe gemma2 gemma3 phi starcoder2 gpt_oss deepseek_v3"
SHAPE = {
    "num_hidden_layers": 12,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "vocab_size": 100,
}


def read(folder, **keys):
    (folder / "config.json").write_text(json.dumps(SHAPE | keys))
    return find_model(str(folder))


@pytest.mark.parametrize("family", FAMILIES.split())
def test_a_model_has_the_parameters_that_transformers_builds(tmp_path, family):
    config = transformers.AutoConfig.for_model(family)
    config.save_pretrained(tmp_path)
    with torch.device("meta"):
        built = transformers.AutoModelForCausalLM.from_config(config.get_text_config())
    model = find_model(str(tmp_path))
    heads = (1 if model.tied else 2) * model.head_parameters
    parameters = model.dense_parameters + model.expert_parameters + heads
    assert parameters == pytest.approx(built.num_parameters(), 0.002)


@pytest.mark.parametrize("family", ["llama", "gemma2", "gemma3_text", "cohere2"])
def test_what_a_file_leaves_out_is_what_transformers_assumes(tmp_path, family):
    window = {} if family == "llama" else {"sliding_window": 8}
    model = read(tmp_path, model_type=family, **window)
    config = transformers.AutoConfig.from_pretrained(tmp_path)
    assert model.tied == config.tie_word_embeddings
    assert model.window_layers == getattr(config, "layer_types", []).count("sliding_attention")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"linear_conv_kernel_dim": 4}, "not modelled"),
        ({"text_config": {"attention_chunk_size": 8192}}, "not modelled"),
        ({"moe_intermediate_size": 8, "moe_num_experts": 4}, "how its experts are used"),
        ({"num_experts": -1}, "num_experts: expected"),
    ],
)
def test_a_model_that_would_be_misread_is_refused(tmp_path, keys, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, **keys)
