"""A Hugging Face model whose prompts are cached in a `KVStore`."""

from dataclasses import dataclass
from inspect import signature
from typing import Any, Self

import torch
from torch import Tensor
from xxhash import xxh3_128

from kvsim.errors import InputError, needs_extra
from kvsim.hardware.models import ATTENTION_LAYERS
from kvsim.store.layout import Layout
from kvsim.store.library import KVStore, Match, TokenIds, as_list

with needs_extra("transformers"):
    import transformers
    from transformers import DynamicCache

# These rescale every position by the prompt's length, so a prefix's KV depends on what follows.
_UNCACHEABLE_ROPE = ("dynamic", "longrope")


@dataclass(frozen=True, slots=True)
class Prefill:
    logits: Tensor  # of the next token
    cache: DynamicCache  # the KV of the whole prompt
    match: Match  # what was not computed


def load_model(name: str, device: torch.device, dtype: torch.dtype | str = "auto") -> Any:
    """A causal language model, from the hub or a folder."""
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the model {name!r}: {str(error).splitlines()[0]}") from None
    return model.to(device).eval()


@torch.no_grad()
def extend(
    model: Any, token_ids: list[int], past: Tensor | None = None, chunk_tokens: int = 8192
) -> tuple[Tensor, DynamicCache]:
    """Compute the tokens that `past`, the KV of a prefix, lacks. Return the last one's logits."""
    # Without the model's config, layers with a sliding window keep every token too.
    cache = DynamicCache()
    if past is not None and past.numel():
        for layer, (keys, values) in enumerate(past):
            cache.update(keys[None], values[None], layer)
    rest = torch.tensor([token_ids[cache.get_seq_length() :]], device=model.device)
    for chunk in rest.split(chunk_tokens, 1):  # type: ignore[no-untyped-call]
        logits = step(model, chunk, cache)
    return logits[0], cache


def step(model: Any, token_ids: Tensor, cache: DynamicCache) -> Tensor:
    """Add a batch of tokens to the cache, and return each sequence's last logits."""
    logits: Tensor = model(
        token_ids, **_pass(model, cache), use_cache=True, logits_to_keep=1
    ).logits
    return logits[:, -1]


def _pass(model: Any, cache: DynamicCache) -> dict[str, DynamicCache]:
    """The argument's name depends on the release of transformers, and on the model."""
    named_cache = "cache" in signature(model.forward).parameters
    return {"cache" if named_cache else "past_key_values": cache}


def kv_of(cache: Any) -> list[tuple[Tensor, Tensor]]:
    return [(layer.keys, layer.values) for layer in cache.layers]


def layout_of(model: Any, page_tokens: int = 16) -> Layout:
    """Named by its config and every weight, so that a retrained model never meets old KV."""
    config = model.config.get_text_config()
    rope = getattr(config, "rope_parameters", None) or {}
    ropes = [rope, *(value for value in rope.values() if isinstance(value, dict))]  # by layer type
    kinds = set(getattr(config, "layer_types", None) or ())
    unfit = InputError(f"{config.model_type}: a prefix's KV alone cannot resume this model")
    if any(r.get("rope_type") in _UNCACHEABLE_ROPE for r in ropes) or kinds - ATTENTION_LAYERS:
        raise unfit
    if len({weight.device for weight in model.parameters()}) > 1:
        raise InputError("the model is spread over several devices; load it on one")
    if model.training:
        raise InputError(
            "the model is in training mode, so its KV may be random; call model.eval()"
        )
    if not (kv := kv_of(extend(model, [0])[1])):
        raise unfit
    keys = kv[0][0]
    if len({part.shape for layer in kv for part in layer}) > 1:
        raise InputError(f"{config.model_type}: the store needs keys and values of one shape")
    digest = xxh3_128(model.config.to_json_string().encode())
    for weight in model.state_dict().values():
        digest.update(weight.reshape(-1).view(torch.uint8).cpu().numpy())
    name = f"{config.model_type} {digest.hexdigest()}"
    return Layout(name, len(kv), keys.shape[1], keys.shape[3], keys.dtype, page_tokens)


class CachedModel:
    """`options` are those of `KVStore`. The model's weights must not change afterwards."""

    def __init__(self, model: Any, page_tokens: int = 16, **options: Any) -> None:
        self.model = model
        self.store = KVStore(layout_of(model, page_tokens), device=model.device, **options)

    def prefill(self, token_ids: TokenIds, workspace: str = "") -> Prefill:
        """Read the longest cached prefix, compute the rest, and store the prompt's KV."""
        token_ids = as_list(token_ids)
        done = self.resume(token_ids, workspace)
        self.store.put(token_ids, kv_of(done.cache), workspace)
        return done

    def resume(self, token_ids: TokenIds, workspace: str = "") -> Prefill:
        """`prefill` up to the first token's logits. It stores nothing."""
        if not (token_ids := as_list(token_ids)):
            raise InputError("the prompt is empty; give at least one token")
        hit = self.store.get(token_ids[:-1], workspace)  # the last token gives the logits
        logits, cache = extend(self.model, token_ids, hit.kv)
        return Prefill(logits, cache, Match(hit.tokens, hit.tier, hit.tokens_by_tier))

    def generate(self, token_ids: TokenIds, workspace: str = "", **options: Any) -> list[int]:
        """The reply's token ids. `options` go to the model's own `generate`."""
        if max(options.get(key) or 1 for key in ("num_beams", "num_return_sequences")) > 1:
            raise InputError("generate gives one reply from one beam; call it again for another")
        options |= {"use_cache": True, "cache_implementation": None}  # whatever the model prefers
        options["return_dict_in_generate"] = False
        token_ids = as_list(token_ids)
        cache = self.prefill(token_ids, workspace).cache
        cache.crop(-1)  # `generate` must be left a token to compute
        prompt = torch.tensor([token_ids], device=self.model.device)
        mask = torch.ones_like(prompt)
        output = self.model.generate(
            prompt, attention_mask=mask, **_pass(self.model, cache), **options
        )
        return as_list(output[0, len(token_ids) :])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.store.close()
