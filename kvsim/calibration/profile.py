"""Fits the step time to operator timings, in the format of LLMServingSim's profiler."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from typing import Any

import numpy as np

from kvsim import presets
from kvsim.calibration.timing import fit_costs
from kvsim.config.calibration import FORMAT_VERSION, Calibration, ModelTimes, SettingKey
from kvsim.config.model_files import portable
from kvsim.config.values import GpuName, ModelName
from kvsim.config.yaml_files import read_mapping
from kvsim.errors import InputError
from kvsim.hardware.models import Model
from kvsim.hardware.step_time import STEP_OVERHEAD_S, StepTime

# How often an operator runs in a step. The others run once in each layer.
_ONCE = ("embedding", "final_layernorm")
_TWICE_A_LAYER = ("layernorm",)
_MOST_BYTES = 10**8
_MOST_KNEES = 500


def from_profile(folder: Path, model_name: str | None, gpu_name: str | None) -> Calibration:
    """`folder` has meta.yaml, and the timings of one layer for each tensor-parallel degree."""
    folder = next(
        (f for f in (folder, folder / "profile", folder.parent) if (f / "meta.yaml").exists()),
        folder,
    )
    meta = read_mapping(str(folder / "meta.yaml"))
    try:
        model = ModelName(model_name or meta.get("model"))
    except ValueError as error:
        raise InputError(f"{folder}/meta.yaml: model: {error}, with --model") from None
    gpu = gpu_name or str(meta.get("hardware"))
    if not presets.spelled(gpu, presets.table("gpus")):
        names = ", ".join(presets.table("gpus"))
        raise InputError(
            f"{folder}: the memory of {gpu!r} is not known; give --device one of {names}"
        )
    degrees = [n for n in range(1, 1025) if (folder / f"tp{n}").is_dir()]
    if not degrees:
        raise InputError(f"{folder}: no folder such as tp1, with dense.csv and attention.csv")
    shape = model.model
    try:
        fits = {n: _fit(folder / f"tp{n}", shape) for n in degrees}
        times = [
            ModelTimes(shape.name, shape.layer_bytes, n, "operator timings", fit)
            for n, fit in fits.items()
        ]
    except ValueError as error:
        raise InputError(f"{folder}: {error}; check that times are in microseconds") from None
    engine = meta.get("engine_effective")
    settings: dict[SettingKey, str | int] = {
        "model": portable(model.text),
        "gpus_per_worker": degrees[0],
    }
    if isinstance(engine, dict) and isinstance(tokens := engine.get("max_num_batched_tokens"), int):
        settings["engine.max_batch_tokens"] = int(tokens)
    notes = ("Memory, the link between GPUs and the overhead of a step are assumed, not measured.",)
    return Calibration(FORMAT_VERSION, GpuName(gpu).gpu, None, None, times, settings, notes)


def _fit(folder: Path, model: Model) -> StepTime:
    dense_s: dict[float, float] = defaultdict(float)
    for name, tokens, time_us in _rows(folder / "dense.csv", "layer", "tokens", "time_us"):
        runs = 1 if name in _ONCE else model.layers * (1 + (name in _TWICE_A_LAYER))
        dense_s[tokens] += runs * time_us / 1e6
    sampling_s: dict[float, float] = defaultdict(float)
    for _, sequences, time_us in _rows(
        folder / "per_sequence.csv", "layer", "sequences", "time_us"
    ):
        sampling_s[sequences] += time_us / 1e6
    (fixed_s, token_s, past_knee_s), knee = _fit_dense(dense_s)
    sample_s, sequence_s = fit_costs([(1, n) for n in sampling_s], list(sampling_s.values()))

    keys = ("prefill_chunk", "kv_prefill", "n_decode", "kv_decode", "time_us")
    chunk, past, decodes, context, time_us = np.array(
        list(_rows(folder / "attention.csv", *keys))
    ).T
    times_s, contexts, mixed = time_us * model.layers / 1e6, decodes * context, chunk > 0
    if mixed.all() or not mixed.any():
        raise InputError(f"{folder}/attention.csv: it needs rows with a prefill_chunk, and without")
    # An error matters by its share of the whole step, not of the attention alone.
    steps_s = (
        times_s
        + fixed_s
        + token_s * (chunk + decodes)
        + past_knee_s * np.maximum(0, chunk + decodes - knee)
    )
    amounts = np.stack([np.ones_like(chunk), contexts, chunk * (past + chunk / 2)], 1)
    (alone_s, alone_context_s, _), (mixed_s, mixed_context_s, pair_s) = (
        fit_costs(amounts[rows], times_s[rows], steps_s[rows]) for rows in (~mixed, mixed)
    )
    experts_s = 0.0
    if model.experts:
        experts_s, expert_token_s = _fit_experts(folder / "moe.csv", model)
        token_s += expert_token_s
    return StepTime(
        STEP_OVERHEAD_S + fixed_s + sample_s + alone_s, token_s, knee, past_knee_s, sequence_s,
        alone_context_s, pair_s, mixed_s - alone_s, mixed_context_s - alone_context_s,
        experts_s, 1 - model.expert_share,
    )  # fmt: skip


def _fit_dense(times_s: dict[float, float]) -> tuple[Sequence[float], float]:
    """The costs, and the knee that fits best."""
    tokens, measured_s = np.array(list(times_s.items())).T
    best: tuple[float, Sequence[float], float] = (inf, (), 0.0)
    for knee in np.sort(tokens)[:: len(tokens) // _MOST_KNEES + 1]:
        amounts = np.stack([np.ones_like(tokens), tokens, np.maximum(0, tokens - knee)], 1)
        costs = fit_costs(amounts, measured_s)
        best = min(
            best, (float(((amounts @ costs / measured_s - 1) ** 2).sum()), costs, float(knee))
        )
    return best[1:]


def _fit_experts(path: Path, model: Model) -> tuple[float, float]:
    """The time to read every expert, and that of a token."""
    assert model.experts
    tokens, used, time_us = np.array(list(_rows(path, "tokens", "activated_experts", "time_us"))).T
    amounts = np.stack([used / model.experts.count, tokens], 1)
    experts_s, token_s = fit_costs(amounts, time_us * model.experts.layers / 1e6)
    return experts_s, token_s


def _rows(path: Path, *keys: str) -> Iterator[list[Any]]:
    """Every value is a number, but a layer's name, which comes first."""
    line = 1
    try:
        if path.stat().st_size > _MOST_BYTES or not path.is_file():
            raise InputError(f"{path}: not a file of at most 100 MB; keep fewer timings")
        with path.open(encoding="utf-8-sig", newline="") as file:
            for line, row in enumerate(csv.DictReader(file), 2):  # noqa: B007
                numbers = [float(row[key]) for key in keys if key != "layer"]
                if numbers[-1] < 1e-6 or not all(0 <= number < 1e12 for number in numbers):
                    raise ValueError
                yield [row["layer"], *numbers] if "layer" in keys else numbers
        if line == 1:
            raise ValueError
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; give a folder of operator timings") from None
    except KeyError, TypeError, ValueError, csv.Error:
        raise InputError(
            f"{path}:{line}: each row needs {', '.join(keys)}, none below 0, and a time above 0"
        ) from None
