"""Finds a model: a preset, a Hugging Face `config.json`, its folder, or its name on the hub."""

import os
import re

from msgspec import Struct

from kvsim import presets
from kvsim.errors import needs_extra, suggest
from kvsim.models import Model, Size
from kvsim.schema_errors import read_json

_DTYPES = {"float16": "fp16", "float32": "fp32"}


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
    kv_lora_rank: int | None = None


def find_model(given: str) -> Model:
    """Raises ValueError with the fault and its fix."""
    table = presets.table("models")
    if name := presets.spelled(given, table):
        return Model(name, **table[name])
    for name, values in table.items():
        if values["source"].lower() == given.lower():
            return Model(name, **values)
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
    config = read_json(path, _Config, "give the config.json of a Hugging Face language model")
    if config.num_experts or config.num_local_experts or config.kv_lora_rank:
        raise ValueError(f"{path}: only dense models with grouped-query attention are modelled")
    return Model(
        name=os.path.basename(os.path.abspath(source)),
        source=source,
        layers=config.num_hidden_layers,
        hidden=config.hidden_size,
        intermediate=config.intermediate_size,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads or config.num_attention_heads,
        head_dim=config.head_dim or config.hidden_size // config.num_attention_heads,
        vocabulary=config.vocab_size,
        tied=config.tie_word_embeddings,
        dtype=_DTYPES.get(config.dtype or config.torch_dtype or "", "bf16"),
    )
