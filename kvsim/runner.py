"""`kvsim.run`: from settings to a result."""

import gc
import os
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from kvsim.config.billing import price_list
from kvsim.config.loading import Source, as_builtins, load_config
from kvsim.config.resolve import build_setup, check_fit, load_trace
from kvsim.config.schema import Config
from kvsim.errors import InputError
from kvsim.results import notes, summary
from kvsim.results.columns import table_parts
from kvsim.results.cost import add_wear, cost, hardware
from kvsim.results.result import Result
from kvsim.results.times import Times, measured_times, simulated_times
from kvsim.sim.replay import Progress, Replay
from kvsim.sim.setup import Setup
from kvsim.traces.assemble import Trace
from kvsim.version import __version__
lazy from kvsim.live import LiveSpec, replay_live
lazy from kvsim.results.folder import ResultWriter, new_manifest, results_folder
lazy from kvsim.results.identity import identify, trace_hash
lazy from kvsim.results.tables import load


def run(
    config: Source = None,
    *overrides: Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    save_csv: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Result:
    """Replay a trace, and return its hit rates, latencies and miss causes.

    `config` is a YAML file or a mapping. `overrides` and keyword arguments change it, in that
    order; their keys may be dotted. `out` is a folder to save the result in, and `save_csv` adds
    its tables as CSV. `progress(done, total)` is called now and then.
    Raises `kvsim.InputError` for a bad setting or trace.

        kvsim.run(trace="trace.jsonl", workers=4)
        kvsim.run("fleet.yaml", {"tiers.ssd.capacity": "1TB"})
    """
    checked = load_config(config, *overrides, settings)
    setup = build_setup(checked)
    saving = nullcontext() if out is None else results_folder(out, save_csv)
    with saving as output, collector_paused():
        trace = load_trace(checked, setup.book)
        check_fit(trace, setup)
        if output is None:
            return simulate(checked, setup, trace, progress)
        point = identify(checked, {}, trace_hash(checked))
        folder = ResultWriter(output, new_manifest([], [point]), overwrite)
        if checked.tensors.text != "none" and folder.is_done(point) and not overwrite:
            raise InputError(f"{out} holds measurements; choose another --out, or add --overwrite")
        result = simulate(checked, setup, trace, progress)
        folder.begin()
        folder.save(point, result.outcome())
        folder.finish()
        if save_csv:
            load(output).write_csv(output)
        return result


def simulate(
    config: Config, setup: Setup, trace: Trace, progress: Progress | None = None
) -> Result:
    """The trace must fit the set-up."""
    if config.tensors.text == "none":
        replay, measured = Replay(setup, trace.requests, progress), None
        replay.run()
    else:
        spec = LiveSpec(config.served_model, config.tensors.text == "model", config.devices.names)
        replay, measured = replay_live(setup, trace.requests, spec, progress)
    records = replay.records
    times = simulated_times(records, timed=setup.step_time is not None)
    totals = _summarise(config, setup, trace, replay, times)
    if measured:
        summary.add_measured(totals, measured)
    if setup.step_time and (real := measured_times(records)):
        totals |= summary.comparison(totals, summary.latency(real, totals["warmup_requests"]))
        times |= {f"measured_{name}": column for name, column in real.items()}
    result = Result(totals, partial(table_parts, records, times, replay.sampler.samples, setup))
    replay.release()
    return result


def _summarise(
    config: Config, setup: Setup, trace: Trace, replay: Replay, times: Mapping[str, Times]
) -> dict[str, Any]:
    records, arrivals_s = replay.records, replay.records.arrivals_s
    if (first := bisect_left(arrivals_s, setup.warmup_s)) == len(arrivals_s):
        raise InputError("warmup: it leaves out every request; make it shorter")
    timed = setup.step_time is not None
    overload = notes.overload(records, first)
    usage = summary.usage(records, first, setup)
    evicted_share = usage["missed_tokens"]["evicted"] / (usage["prompt_tokens"] or 1)
    lost = notes.lost_spills(evicted_share, replay.fleet.cache.tiers[-1], setup)
    duration_s = max(records.finishes_s) - setup.warmup_s
    tiers = summary.storage(replay.fleet, setup)
    worn = list(add_wear(tiers, setup, duration_s))
    dollars, prices = cost(records, first, setup, price_list(config))
    unpriced = notes.unpriced(dollars["unpriced_models"])
    return {
        **usage,
        **dollars,
        **summary.latency(times, first),
        "preemptions": sum(records.preemptions[first:]),
        **hardware(setup, usage["prompt_tokens"] + usage["output_tokens"], duration_s),
        "tiers": tiers,
        "warmup_requests": first,
        "trace_span_s": arrivals_s[-1],
        "overloaded": overload is not None,
        "notes": [
            *filter(None, [overload, lost, unpriced]),
            *worn,
            *notes.caveats(trace, setup, arrivals_s[-1]),
        ],
        **provenance(config, setup, trace, timed, dollars=prices),
    }


def provenance(
    config: Config, setup: Setup, trace: Trace, timed: bool, **more: str
) -> dict[str, Any]:
    """What a run's or a plan's figures rest on."""
    basis = {
        "trace": "generated" if trace.generated else "read from a file",
        "hit_rates": "simulated",
        **more,
        "latency": f"simulated from {setup.timing_basis}" if timed else "not simulated",
    }
    return {"basis": basis, "config": as_builtins(config), "kvsim_version": __version__}


@contextmanager
def collector_paused() -> Iterator[None]:
    """A replay leaves no cycles behind as it goes, so the collector would only rescan the trace."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
