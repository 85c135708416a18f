"""Turns a config into what the simulator takes: a set-up and a trace."""

import os
from collections.abc import Hashable
from itertools import count
from math import ceil, gcd
from operator import attrgetter
from typing import Any

import msgspec

from kvsim.config.billing import log_options
from kvsim.config.schema import Config
from kvsim.config.tiers import tier_specs
from kvsim.config.values import Duration
from kvsim.errors import InputError, suggest
from kvsim.models import Model, free_kv_bytes
from kvsim.rules.book import RuleBook
from kvsim.sim import step_time
from kvsim.sim.setup import RouterSpec, Setup
from kvsim.traces.assemble import Trace, assemble
from kvsim.traces.draft import Naming
from kvsim.traces.files import read_file
from kvsim.traces.workloads import GENERATED, WORKLOADS, generate


def build_setup(config: Config) -> Setup:
    model, gpu = config.served_model, config.gpu.gpu
    gpus, engine, router = config.gpus_per_worker, config.engine, config.router
    if model.heads % gpus:
        raise InputError(
            f"gpus_per_worker: {model.name}'s {model.heads} heads cannot be split {gpus} ways; "
            "use 1, 2, 4 or 8"
        )
    free_bytes = free_kv_bytes(model, gpu, gpus, engine.max_batch_tokens)
    tiers = tier_specs(config, free_bytes)
    timed = config.timing.text == "engine"
    if free_bytes <= 0 and (timed or tiers[0].capacity_pages <= 0):
        sizes = (2**power for power in count())
        enough = next(n for n in sizes if free_kv_bytes(model, gpu, n, engine.max_batch_tokens) > 0)
        raise InputError(
            f"gpus_per_worker: {model.name} and a batch of {engine.max_batch_tokens:,} tokens do "
            f"not fit on {gpus} {gpu.name}; set gpus_per_worker={enough} or more"
        )
    steps, timing_basis = _step_time(config, model)
    return Setup(
        workers=config.workers,
        router=RouterSpec(router.name.text, router.ttl.seconds, router.load_weight, config.seed),
        book=rule_book(config),
        tiers=tiers,
        page_tokens=engine.page_tokens,
        page_bytes=config.page_bytes,
        max_batch_tokens=engine.max_batch_tokens,
        max_sequences=engine.max_sequences,
        step_time=steps if timed else None,
        warmup_s=config.warmup.seconds,
        free_vram_bytes=free_bytes,
        timing_basis=timing_basis,
    )


def trace_key(config: Config, book: RuleBook) -> Hashable:
    """Equal for configs whose `load_trace` is the same."""
    naming = _naming(config, book)
    seed = config.seed if config.trace.source in WORKLOADS else None
    return msgspec.json.encode([config.trace, log_options(config)], enc_hook=str), seed, naming


def load_trace(config: Config, book: RuleBook) -> Trace:
    settings, naming = config.trace, _naming(config, book)
    changes = {
        "sessions": settings.sessions,
        "duration_s": settings.duration and settings.duration.seconds,
        "system_tokens": settings.system_tokens,
        "session_ids": settings.session_ids,
    }
    changes = {key: value for key, value in changes.items() if value is not None}
    source = settings.source
    if source in GENERATED:
        return assemble(source, generate(source, changes, config.seed), naming, generated=True)
    if source.replace("-", "_").isidentifier() and not os.path.exists(source):
        raise InputError(f"trace: no file or workload {source!r}; {suggest(source, WORKLOADS)}")
    drafts, notes = read_file(source, naming, log_options(config))
    if changes:
        keys = ", ".join(f"trace.{key.removesuffix('_s')}" for key in changes)
        notes.append(f"Settings for generated workloads do not change a trace file: {keys}.")
    return assemble(source, drafts, naming, notes)


def check_fit(trace: Trace, setup: Setup) -> None:
    """Refuse a trace with a request that could never run, or with nothing left to count."""
    if setup.warmup_s > trace.requests[-1].arrival_s:
        raise InputError(
            f"warmup: it leaves out every request, since the last arrives after "
            f"{trace.requests[-1].arrival_s:,.0f} s; make it shorter"
        )
    room = setup.tiers[0].capacity_pages * setup.page_tokens
    size = attrgetter("peak_tokens" if setup.step_time else "prompt_tokens")
    if (trace.most_peak_tokens if setup.step_time else trace.most_prompt_tokens) > room:
        needs = [(r.line, size(r)) for r in trace.requests if size(r) > room]
        line, tokens = min(needs)
        largest = ceil(max(tokens for _, tokens in needs) / setup.page_tokens) * setup.page_tokens
        place = f"{trace.name} request {line}" if trace.generated else f"{trace.name}:{line}"
        raise InputError(
            f"{place}: the request needs KV memory for {tokens:,} tokens, but a worker's VRAM "
            f"holds {room:,.0f} ({len(needs):,} of {len(trace.requests):,} requests are too "
            f"large). Raise gpus_per_worker, choose a larger gpu, or set "
            f"tiers.vram.capacity='{largest} tokens' or more"
        )


def _naming(config: Config, book: RuleBook) -> Naming:
    parameters = book[None].parameters
    return Naming(
        piece_tokens=gcd(config.engine.page_tokens, parameters.step),
        inside_blocks=book.matches_inside_blocks,
        replies=parameters.cache_output,
        block_tokens=config.trace.block_tokens,
    )


def _step_time(config: Config, model: Model) -> tuple[step_time.StepTime, str]:
    """The step time, and what it rests on."""
    gpu, calibration, gpus = config.gpu.gpu, config.gpu.calibration, config.gpus_per_worker
    times = calibration.model_times if calibration else None
    if times and (times.layer_bytes, times.gpus) == (model.layer_bytes, gpus):
        return times.step_time, f"calibrated step times ({times.source})"
    if gpus > 1 and not gpu.link_bytes_per_s:
        raise InputError(
            f"gpus_per_worker: {config.gpu} was measured with one GPU, so it has no "
            "link_bytes_per_s; add one to the file, or calibrate a machine with several"
        )
    basis = "calibrated hardware rates" if calibration else "assumed hardware rates"
    return step_time.from_shape(model, gpu, gpus), basis


def rule_book(config: Config) -> RuleBook:
    name, overrides = config.rules.name.text, rule_overrides(config)
    if name == "anthropic" and config.platform.text == "bedrock":
        overrides.setdefault("positions", "blocks")
    return RuleBook(name, config.engine.page_tokens, config.rules.model, **overrides)


def rule_overrides(config: Config) -> dict[str, Any]:
    return {
        key: value.seconds if isinstance(value, Duration) else value
        for key, value in msgspec.structs.asdict(config.rules).items()
        if value is not None and key not in ("name", "model")
    }
