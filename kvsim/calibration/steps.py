"""Measures a Hugging Face model's prefill and decode steps, and fits the step time to them."""

from typing import Any

import torch

from kvsim.calibration.timing import fit_costs, steady_s
from kvsim.config.calibration import ModelTimes
from kvsim.hardware.models import Model
from kvsim.hardware.step_time import StepTime
from kvsim.store.hf import DynamicCache, load_model, step  # type: ignore[attr-defined]
from kvsim.store.layout import DTYPES

# (sequences, new tokens of each, tokens before them), from the least work to the most.
_STEPS = [
    *((1, 1, past) for past in (16, 1024, 4096)),
    *((sequences, 1, past) for sequences in (4, 16) for past in (16, 512)),
    *((1, chunk, past) for chunk in (32, 128, 512, 2048, 4096) for past in (0, 2048)),
]
_LONGEST_STEP_S = 3.0


def measure_steps(shape: Model, device: torch.device) -> ModelTimes:
    model = load_model(shape.source, device, DTYPES[shape.dtype])
    amounts = []
    times_s: list[float] = []
    for sequences, chunk, past in _STEPS:
        if times_s and times_s[-1] > _LONGEST_STEP_S and not past:
            break
        times_s.append(_step_s(model, shape, sequences, chunk, past))
        pairs = chunk * (past + chunk / 2) if chunk > 1 else 0
        amounts.append((1, sequences * chunk, sequences, sequences * past * (chunk == 1), pairs))
    fixed_s, token_s, sequence_s, context_token_s, pair_s = fit_costs(amounts, times_s)
    step_time = StepTime(fixed_s, token_s, 0, 0, sequence_s, context_token_s, pair_s)
    return ModelTimes(shape.name, shape.layer_bytes, 1, "steps run by transformers", step_time)


@torch.no_grad()
def _step_s(model: Any, shape: Model, sequences: int, chunk: int, past: int) -> float:
    cache = DynamicCache()
    size = (sequences, shape.kv_heads, past, shape.head_dim)
    for layer in range(shape.layers if past else 0):
        keys, values = torch.randn(2, *size, dtype=model.dtype, device=model.device)
        cache.update(keys, values, layer)
    ids = torch.randint(shape.vocabulary, (sequences, chunk), device=model.device)

    def take_step() -> None:
        step(model, ids, cache)
        cache.crop(-chunk)

    return steady_s(take_step, model.device)
