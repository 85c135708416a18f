"""Finds a model: a preset, a Hugging Face `config.json`, its folder, or its name on the hub."""

import os
import re
from typing import Any

from msgspec import Struct, convert, structs

from kvsim import presets
from kvsim.errors import needs_extra, suggest
from kvsim.models import Experts, Latent, Model, Size
from kvsim.schema_errors import read_json

_DTYPES = {"float16": "fp16", "float32": "fp32"}


class _Quantization(Struct):
    quant_method: str = ""
    bits: int | None = None
    config_groups: dict[str, Any] = {}

    @property
    def dtype(self) -> str:
        weights = [group.get("weights") or {} for group in self.config_groups.values()]
        bits = self.bits or next((w.get("num_bits") for w in weights), None)
        return "mxfp4" if self.quant_method == "mxfp4" else "int4" if bits == 4 else "fp8"


class _Config(Struct):
    num_hidden_layers: Size
    hidden_size: Size
    intermediate_size: Size
    num_attention_heads: Size
    vocab_size: Size
    num_key_value_heads: Size | None = None
    head_dim: Size | None = None
    tie_word_embeddings: bool = False
    dtype: str | None = None
    torch_dtype: str | None = None
    num_experts: int | None = None
    num_local_experts: int | None = None
    n_routed_experts: int | None = None
    num_experts_per_tok: Size = 1
    n_shared_experts: int | None = None
    moe_intermediate_size: Size | None = None
    first_k_dense_replace: int = 0
    kv_lora_rank: Size | None = None
    q_lora_rank: Size | None = None
    qk_rope_head_dim: int = 0
    v_head_dim: Size | None = None
    sliding_window: Size | None = None
    use_sliding_window: bool = True
    sliding_window_pattern: int | str | None = None
    layer_types: list[str] | None = None
    quantization_config: _Quantization | None = None


class _Outer(Struct):
    """A model that also sees or hears keeps its language model's settings apart."""

    text_config: _Config | None = None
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
    fix = "give the config.json of a Hugging Face language model"
    outer = read_json(path, _Outer, fix)
    config = outer.text_config or read_json(path, _Config, fix)
    if kinds := set(config.layer_types or ()) - {"full_attention", "sliding_attention"}:
        raise ValueError(
            f"{path}: layers of type {min(kinds)} are not modelled; choose another model"
        )
    layers, quantization = config.num_hidden_layers, outer.quantization_config
    weight_dtype = quantization.dtype if quantization else None
    experts = None
    if count := config.num_experts or config.num_local_experts or config.n_routed_experts:
        width = config.moe_intermediate_size or config.intermediate_size
        sparse, shared = layers - config.first_k_dense_replace, config.n_shared_experts or 0
        experts = Experts(count, config.num_experts_per_tok, width, sparse, shared)
        if weight_dtype == "mxfp4":  # which covers the experts alone
            experts, weight_dtype = structs.replace(experts, dtype=weight_dtype), None
    latent = None
    if config.kv_lora_rank:
        latent = Latent(config.kv_lora_rank, config.qk_rope_head_dim, config.q_lora_rank)
    window_layers = _window_layers(config)
    return Model(
        name=os.path.basename(os.path.abspath(source)),
        source=source,
        layers=config.num_hidden_layers,
        hidden=config.hidden_size,
        intermediate=config.intermediate_size,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads or config.num_attention_heads,
        head_dim=config.v_head_dim
        or config.head_dim
        or config.hidden_size // config.num_attention_heads,
        vocabulary=config.vocab_size,
        tied=config.tie_word_embeddings,
        dtype=_DTYPES.get(config.dtype or config.torch_dtype or "", "bf16"),
        weight_dtype=weight_dtype,
        experts=experts,
        latent=latent,
        window_tokens=(config.sliding_window or 0) * bool(window_layers),
        window_layers=window_layers,
    )


def _window_layers(config: _Config) -> int:
    layers, pattern = config.num_hidden_layers, config.sliding_window_pattern
    if not (config.sliding_window and config.use_sliding_window):
        return 0
    if config.layer_types:
        return config.layer_types.count("sliding_attention")
    return layers - layers // pattern if isinstance(pattern, int) and pattern else layers
