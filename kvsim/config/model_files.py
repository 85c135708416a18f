"""Finds a model: a preset, a Hugging Face `config.json`, its folder, or its name on the hub."""

import os
import re
from math import ceil
from typing import Any

from msgspec import Struct, convert, structs

from kvsim import presets
from kvsim.errors import needs_extra, suggest
from kvsim.hardware.models import ATTENTION_LAYERS, Amount, Experts, Latent, Model, Size
from kvsim.schema_errors import convert_json, read_json

_DTYPES = {"float16": "fp16", "float32": "fp32"}
# What transformers assumes of a family where its files say nothing.
_TIED = {"tie_word_embeddings": True}
_FAMILY_DEFAULTS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["cohere", "gemma", "starcoder2"], _TIED),
    "cohere2": _TIED | {"sliding_window_pattern": 4},
    "gemma2": _TIED | {"sliding_window_pattern": 2},
    "gemma3_text": {
        **_TIED,
        **{"sliding_window_pattern": 6, "vocab_size": 262_208, "head_dim": 256},
        **{"num_attention_heads": 8, "num_key_value_heads": 4},
    },
}
_UNGATED_FAMILIES = ("apertus", "gpt_neox", "nemotron", "phi", "starcoder2")
# Keys that give away recurrent layers, attention in chunks, or KV that layers share.
_NOT_MODELLED = re.compile(
    "mamba_|ssm_|linear_(conv|attn)|hybrid_override|attention_chunk_size|num_kv_shared_layers"
    "|hidden_size_per_layer_input"
)


class _Weights(Struct):
    num_bits: int | None = None


class _Group(Struct):
    weights: _Weights | None = None


class _Quantization(Struct):
    quant_method: str = ""
    quant_algo: str | None = None
    bits: int | None = None
    load_in_4bit: bool = False
    config_groups: dict[str, _Group] | None = None

    @property
    def dtype(self) -> str:
        if self.quant_method == "mxfp4":
            return "mxfp4"
        groups = (self.config_groups or {}).values()
        bits = self.bits or next((g.weights.num_bits for g in groups if g.weights), None)
        return "int4" if bits == 4 or self.load_in_4bit or "4" in (self.quant_algo or "") else "fp8"


class _RopeScaling(Struct):
    rope_type: str | None = None
    type: str | None = None
    factor: float = 1.0
    original_max_position_embeddings: Amount | None = None


class _Config(Struct):
    num_hidden_layers: Size
    hidden_size: Size
    intermediate_size: Size
    num_attention_heads: Size
    vocab_size: Size
    model_type: str = ""
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    tie_word_embeddings: bool = False
    dtype: str | None = None
    torch_dtype: str | None = None
    num_experts: Amount | None = None
    num_local_experts: Amount | None = None
    n_routed_experts: Amount | None = None
    num_experts_per_tok: Amount | None = None
    n_shared_experts: Amount | None = None
    moe_intermediate_size: Amount | None = None
    shared_expert_intermediate_size: Amount | None = None
    first_k_dense_replace: Amount = 0
    kv_lora_rank: Size | None = None
    q_lora_rank: Size | None = None
    qk_rope_head_dim: Amount = 0
    v_head_dim: Size | None = None
    sliding_window: Amount | None = None
    use_sliding_window: bool = True
    sliding_window_pattern: Amount | str | None = None
    layer_types: list[str] | None = None
    max_position_embeddings: Amount | None = None
    rope_scaling: _RopeScaling | None = None
    rope_parameters: _RopeScaling | None = None
    quantization_config: _Quantization | None = None


def find_model(given: str) -> Model:
    """Raises ValueError with the fault and its fix."""
    table = presets.table("models")
    if name := presets.spelled(given, table):
        return convert({"name": name, **table[name]}, Model)
    for name, values in table.items():
        if values["source"].lower() == given.lower():
            return find_model(name)
    path = os.path.expanduser(given)
    if os.path.isdir(path):
        return _read(os.path.join(path, "config.json"), path)
    if os.path.isfile(path) or given.endswith(".json"):
        return _read(path, os.path.dirname(path) or ".")
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+", given):
        return _read(_download(given), given)
    raise ValueError(f"unknown value {given!r}; {suggest(given, table)}; or give a config.json")


def portable(given: str) -> str:
    """What names the same model from any working folder."""
    is_preset = presets.spelled(given, presets.table("models"))
    return os.path.abspath(given) if os.path.exists(given) and not is_preset else given


def _download(name: str) -> str:
    with needs_extra("transformers"):
        from huggingface_hub import hf_hub_download
    try:
        return str(hf_hub_download(name, "config.json"))
    except Exception as error:
        raise ValueError(
            f"{name!r} is no folder here, and the hub did not give its config.json "
            f"({type(error).__name__}); give the path of that file"
        ) from None


def _read(path: str, source: str) -> Model:
    config = _read_config(path)
    quantization = config.quantization_config
    weight_dtype = quantization.dtype if quantization else None
    experts = _experts(config, path)
    if experts and weight_dtype == "mxfp4":  # which covers the experts alone
        experts, weight_dtype = structs.replace(experts, dtype=weight_dtype), None
    latent = None
    if config.kv_lora_rank:
        latent = Latent(config.kv_lora_rank, config.qk_rope_head_dim, config.q_lora_rank)
    window_layers = _window_layers(config)
    # An MLP without a gate has two matrices, not three.
    matrices = 2 if config.model_type in _UNGATED_FAMILIES else 3
    return Model(
        name=os.path.basename(os.path.abspath(source)),
        source=source,
        layers=config.num_hidden_layers,
        hidden=config.hidden_size,
        intermediate=config.intermediate_size * matrices // 3,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads or config.num_attention_heads,
        head_dim=config.v_head_dim
        or config.head_dim
        or ceil(config.hidden_size / config.num_attention_heads),
        vocabulary=config.vocab_size,
        tied=config.tie_word_embeddings,
        dtype=_DTYPES.get(config.dtype or config.torch_dtype or "", "bf16"),
        weight_dtype=weight_dtype,
        experts=experts,
        latent=latent,
        window_tokens=(config.sliding_window or 0) * bool(window_layers),
        window_layers=window_layers,
        context_tokens=_context_tokens(config),
    )


def _read_config(path: str) -> _Config:
    fix = "give the config.json of a Hugging Face language model"
    data = read_json(path, dict, fix)
    # A model that also sees or hears keeps its language model's settings apart.
    if isinstance(text := data.get("text_config"), dict):
        data |= {key: value for key, value in text.items() if value is not None}
    if key := next((key for key in data if data[key] and _NOT_MODELLED.match(key)), None):
        raise ValueError(f"{path}: layers with {key} are not modelled; choose another model")
    data = _FAMILY_DEFAULTS.get(str(data.get("model_type")), {}) | data
    config = convert_json(data, _Config, path, fix)
    if kinds := set(config.layer_types or ()) - ATTENTION_LAYERS:
        raise ValueError(
            f"{path}: layers of type {min(kinds)} are not modelled; choose another model"
        )
    return config


def _experts(config: _Config, path: str) -> Experts | None:
    count = config.num_experts or config.num_local_experts or config.n_routed_experts or 0
    if not (count or config.moe_intermediate_size):
        return None
    active = config.num_experts_per_tok or 0
    layers = config.num_hidden_layers - config.first_k_dense_replace
    if not 0 < active <= count or layers < 0:
        raise ValueError(
            f"{path}: cannot tell how its experts are used; in a copy of it, set num_experts, "
            "num_experts_per_tok and first_k_dense_replace"
        )
    width = config.moe_intermediate_size or config.intermediate_size
    shared = config.n_shared_experts or (config.shared_expert_intermediate_size or 0) // width
    return Experts(count, active, width, layers, shared)


def _window_layers(config: _Config) -> int:
    layers, pattern = config.num_hidden_layers, config.sliding_window_pattern
    if not (config.sliding_window and config.use_sliding_window):
        return 0
    if config.layer_types:
        return config.layer_types[:layers].count("sliding_attention")
    return layers - layers // pattern if isinstance(pattern, int) and pattern else layers


def _context_tokens(config: _Config) -> int | None:
    """YaRN is often added to a config without raising its stated length."""
    stated, rope = config.max_position_embeddings, config.rope_scaling or config.rope_parameters
    if stated and rope and "yarn" in (rope.rope_type, rope.type):
        return max(stated, int(rope.factor * (rope.original_max_position_embeddings or stated)))
    return stated
