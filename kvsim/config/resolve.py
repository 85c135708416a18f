"""Turns a config into what the simulator takes: a set-up and a trace."""

import os
from collections.abc import Callable, Hashable
from functools import partial
from math import ceil, gcd
from operator import attrgetter
from typing import Any
lazy from inspect import signature

import msgspec
from msgspec.structs import replace

from kvsim.cache.eviction import policy_class
from kvsim.config.billing import reader_options
from kvsim.config.schema import Config, EvictionConfig, RouterConfig
from kvsim.config.tiers import tier_specs
from kvsim.config.values import Duration, LoopName
from kvsim.errors import InputError, suggest
from kvsim.hardware import step_time
from kvsim.hardware.models import Model, free_kv_bytes
from kvsim.rules.book import RuleBook
from kvsim.sim.routers import router_class
from kvsim.sim.setup import RouterSpec, Setup
from kvsim.traces.assemble import Trace, assemble
from kvsim.traces.draft import Naming, Reading
from kvsim.traces.scaling import scale_sessions
from kvsim.traces.sources import read_requests
from kvsim.traces.workloads import GENERATED, WORKLOADS, generate
lazy from kvsim.sim.plugins import OwnPolicy, OwnRouter


def build_setup(config: Config) -> Setup:
    model, gpu = config.served_model, config.gpu.gpu
    gpus, engine, router = config.gpus_per_worker, config.engine, config.router
    if model.heads % gpus:
        raise InputError(
            f"gpus_per_worker: {model.name}'s {model.heads} heads cannot be split {gpus} ways; "
            "use 1, 2, 4 or 8"
        )
    batch = (engine.max_batch_tokens, engine.max_sequences)
    free_bytes = free_kv_bytes(model, gpu, gpus, *batch)
    tiers = tier_specs(config, free_bytes)
    timed = config.timing.text == "engine"
    if free_bytes <= 0 and (timed or tiers[0].capacity_pages <= 0):
        enough = next(
            (2**n for n in range(11) if free_kv_bytes(model, gpu, 2**n, *batch) > 0), 1024
        )
        raise InputError(
            f"gpus_per_worker: {model.name} and a batch of {engine.max_batch_tokens:,} tokens do "
            f"not fit on {gpus} {gpu.name}; set gpus_per_worker={enough} or more"
        )
    hourly_usd = gpu.hourly_usd if config.gpu_hourly_usd is None else config.gpu_hourly_usd
    steps, timing_basis = _step_time(config, model)
    return Setup(
        workers=config.workers,
        router=RouterSpec(
            router.name.text,
            router.ttl.seconds,
            router.load_weight,
            config.seed,
            _maker("router", router, router_class),
        ),
        book=rule_book(config),
        tiers=tiers,
        page_tokens=engine.page_tokens,
        page_bytes=config.page_bytes(),
        max_batch_tokens=engine.max_batch_tokens,
        max_sequences=engine.max_sequences,
        step_time=steps if timed else None,
        warmup_s=config.warmup.seconds,
        free_vram_bytes=free_bytes,
        timing_basis=timing_basis,
        rate=config.trace.rate,
        closed_loop=config.trace.loop.text == "closed",
        eviction=_maker("eviction", config.eviction, policy_class),
        write_policy=engine.write_policy.text,
        loads_if_sooner=engine.load.text == "if_sooner",
        overlaps_loads=engine.overlap_loads,
        offloads_replies=engine.offload_replies,
        context_tokens=model.context_tokens,
        worker_hourly_usd=None if hourly_usd is None else gpus * hourly_usd,
    )


def trace_key(config: Config, book: RuleBook) -> Hashable:
    """Equal for configs whose `load_trace` is the same."""
    trace = replace(config.trace, rate=1.0, loop=LoopName("open"))
    seed = config.seed if trace.source in WORKLOADS else None
    options = reader_options(config, _naming(config, book))
    return msgspec.json.encode([trace, seed, options], enc_hook=str)


def load_trace(config: Config, book: RuleBook) -> Trace:
    settings, naming = config.trace, _naming(config, book)
    changes = {
        "sessions": settings.sessions,
        "duration_s": settings.duration and settings.duration.seconds,
        "system_tokens": settings.system_tokens,
        "session_ids": settings.session_ids,
    }
    changes = {key: value for key, value in changes.items() if value is not None}
    name = settings.source
    if name in GENERATED:
        reading = Reading(generate(name, changes, config.seed), generated=True)
    elif name.replace("-", "_").isidentifier() and not os.path.exists(name):
        raise InputError(f"trace: no file or workload {name!r}; {suggest(name, WORKLOADS)}")
    else:
        reading = read_requests(name, reader_options(config, naming))
        if changes:
            keys = ", ".join(f"trace.{key.removesuffix('_s')}" for key in changes)
            reading.notes.append(
                f"Settings for generated workloads do not change a trace file: {keys}."
            )
    if settings.scale != 1:
        reading.drafts = scale_sessions(reading.drafts, settings.scale)
    return assemble(name, reading, naming)


def check_fit(trace: Trace, setup: Setup) -> None:
    """Refuse a trace with a request that could never run, or with nothing left to count."""
    if setup.closed_loop and trace.requests.values("session") == {None}:
        raise InputError(
            f"trace.loop: {trace.name} names no sessions, so its loop cannot be closed"
        )
    if setup.warmup_s > (last_s := trace.requests.arrivals_s[-1] / setup.rate):
        raise InputError(
            f"warmup: it leaves out every request, since the last arrives after "
            f"{last_s:,.0f} s; make it shorter"
        )
    room = setup.tiers[0].capacity_pages * setup.page_tokens
    size = attrgetter("peak_tokens" if setup.step_time else "prompt_tokens")
    at_most = max(trace.requests.prompt_tokens) + max(trace.requests.output_tokens)
    if at_most > room and (needs := [(r.line, size(r)) for r in trace.requests if size(r) > room]):
        line, tokens = min(needs)
        largest = ceil(max(tokens for _, tokens in needs) / setup.page_tokens) * setup.page_tokens
        place = f"{trace.name} request {line}" if trace.generated else f"{trace.name}:{line}"
        if os.path.isdir(trace.name):
            place = f"{trace.name}, at line {line} of one of its files"
        raise InputError(
            f"{place}: the request needs KV memory for {tokens:,} tokens, but a worker's VRAM "
            f"holds {room:,.0f} ({len(needs):,} of {len(trace.requests):,} requests are too "
            f"large). Raise gpus_per_worker, choose a larger gpu, or set "
            f"tiers.vram.capacity='{largest} tokens' or more"
        )


def _maker(key: str, given: RouterConfig | EvictionConfig, built_in: Callable[[str], Any]) -> Any:
    """What makes a router or a policy with its options; None for LRU."""
    own, is_router = given.name.own_class(), key == "router"
    kind = own or built_in(given.name.text)
    if not (own or given.options):
        return kind
    try:
        signature(kind or (lambda: None)).bind(
            *[None] * is_router * (1 if own else 3), **given.options
        )
    except TypeError as error:
        raise InputError(f"{key}.options: {given.name} cannot take them: {error}") from None
    make = partial(kind, **given.options)
    return partial(OwnRouter if is_router else OwnPolicy, make) if own else make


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
    link = config.link_bandwidth.bytes_per_s if config.link_bandwidth else gpu.link_bytes_per_s
    if gpus > 1 and not link:
        raise InputError(
            f"link_bandwidth is missing, and {config.gpu} was measured with one GPU; set it, such "
            "as to 15GB/s for PCIe, or calibrate a machine with several"
        )
    kernels = step_time.from_shape(model, gpu, gpus)
    basis = "calibrated hardware rates" if gpu.source == "measured" else "data-sheet hardware rates"
    for times in calibration.model_times if calibration else ():
        if (times.layer_bytes, times.gpus) == (model.layer_bytes, gpus):
            kernels = step_time.with_kv_dtype(times.step_time, model)
            basis = f"calibrated step times ({times.source})"
    return step_time.with_all_reduce(kernels, model, gpus, link), basis


def rule_book(config: Config) -> RuleBook:
    rules, page_tokens, platform = config.rules, config.engine.page_tokens, config.platform.text
    return RuleBook(rules.name.text, page_tokens, rules.model, platform, **rule_overrides(config))


def rule_overrides(config: Config) -> dict[str, Any]:
    return {
        key: value.seconds if isinstance(value, Duration) else value
        for key, value in msgspec.structs.asdict(config.rules).items()
        if value is not None and key not in ("name", "model")
    }
