"""`kvsim.audit`: from logs to a bill, the cause of each miss, and what to change."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import astuple

from kvsim.audits.changes import add_changes
from kvsim.audits.from_prompts import reach_of_prompts
from kvsim.audits.from_turns import reach_of_turns
from kvsim.audits.misses import find_misses
from kvsim.audits.reach import Reach
from kvsim.audits.replay import Replayer, columns
from kvsim.audits.result import TABLES, Audit
from kvsim.audits.summary import Audited, summarise
from kvsim.audits.what_ifs import what_ifs
from kvsim.config.billing import price_list, reader_options
from kvsim.config.loading import Source, load_config
from kvsim.config.resolve import rule_overrides
from kvsim.config.schema import Config
from kvsim.errors import InputError
from kvsim.pricing.bill import Bill, rows_by
from kvsim.pricing.price_list import PriceList
from kvsim.pricing.rates import Usage
from kvsim.results.documents import document_folder
from kvsim.rules.providers import Providers
from kvsim.runner import collector_paused
from kvsim.sim.replay import Progress
from kvsim.traces.assemble import assemble
from kvsim.traces.draft import Naming, Reading
from kvsim.traces.logs.call import ANSWER_DELAY_S, Call, Log
from kvsim.traces.logs.drafts import log_drafts
from kvsim.traces.logs.times import day_of
from kvsim.traces.reader import Options
from kvsim.traces.sources import read_logs, read_trace
from kvsim.version import __version__
lazy from kvsim.output import Place

_MOST_FAULTS = 20


def audit(
    paths: Place | Sequence[Place] = (),
    config: Source = None,
    out: Place | None = None,
    *overrides: Mapping[str, Any],
    overwrite: bool = False,
    save_csv: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Audit:
    """Audit logs, given as files or folders; with none, your own Claude Code transcripts.

    Settings are given as to `kvsim.run`. `out` is a folder to save the audit in.
    """
    checked = load_config(config, *overrides, settings)
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    try:
        names = [os.fspath(path) for path in given] or _own_transcripts()
    except TypeError:
        raise InputError(f"paths: give a path or a list of them, not {paths!r:.60}") from None
    files = [f"{table}.{kind}" for table in TABLES for kind in ("parquet", *["csv"] * save_csv)]
    with document_folder(out, overwrite, names, files) as output:
        result = _audit(names, checked, progress)
        if output:
            result.save(output)
            if save_csv:
                result.to_csv(output)
    return result


def _audit(names: list[str], checked: Config, progress: Progress | None) -> Audit:
    prices = price_list(checked)
    model = checked.rules.model or checked.pricing.model
    providers = Providers(checked.platform.text, model, rule_overrides(checked))
    options = reader_options(checked, Naming(block_tokens=checked.trace.block_tokens))
    with collector_paused():
        logs, traces, notes = read_logs(names, options, progress)
        logs += [_trace_log(path, options) for path in traces]
        logs[0].assumed += notes
        parts = [_audit_log(log, providers, prices) for log in logs if log.calls]
        summary = summarise(parts)
    summary |= _circumstances(logs, summary, providers, prices)
    return Audit(summary, parts)


def _own_transcripts() -> list[str]:
    given = os.environ.get("CLAUDE_CONFIG_DIR")
    homes = [Path(given)] if given else [Path.home() / ".claude", Path.home() / ".config/claude"]
    if found := [str(home / "projects") for home in homes if (home / "projects").is_dir()]:
        return found
    raise InputError(f"{homes[0] / 'projects'} does not exist; give the path of your logs")


def _trace_log(path: str, options: Options) -> Log:
    trace = assemble(path, read_trace(path, options), Naming())
    log = Log("trace", "hashes", notes=[*trace.notes])
    for r in trace.requests:
        times_s = (r.arrival_s, r.arrival_s + ANSWER_DELAY_S)
        call = Call(
            path, r.line, r.model, r.session, *times_s, r.prompt_tokens, r.output_tokens, None
        )
        call.workspace, call.request = r.workspace, r
        log.calls.append(call)
    return log


def _audit_log(log: Log, providers: Providers, prices: PriceList) -> Audited:
    rows = rows_by((call.model, day_of(call.start_s), call.service) for call in log.calls)
    bill = Bill(rows, [c.prompt_tokens * (log.shows != "totals") for c in log.calls], prices.tariff)
    if log.shows in ("totals", "sizes"):
        return Audited(log, bill, _recorded_or(log, None))
    replayer = Replayer(reaches := _reaches(log, providers))
    replayed = replayer.run().usage
    usage, estimated = _recorded_or(log, replayed), log.shows == "bodies"
    misses, replayed_misses = (find_misses(replayer, u, bill, estimated) for u in (usage, replayed))
    options = what_ifs(log, replayer, misses, providers, bill)
    return Audited(
        log, bill, usage, replayed, _always_hits(reaches), misses, replayed_misses, options
    )


def _recorded_or(log: Log, simulated: Usage | None) -> Usage:
    """Each call's recorded counters, or the simulated ones where it has none."""
    none = Usage()
    counters = chain.from_iterable(astuple(call.usage or none) for call in log.calls)
    table = np.fromiter(counters, np.int64).reshape(-1, 5).T
    if simulated:
        table = np.where([call.usage is not None for call in log.calls], table, astuple(simulated))
    return columns(*table)


def _reaches(log: Log, providers: Providers) -> list[Reach]:
    if log.shows in ("turns", "counters"):
        return reach_of_turns(log, providers)
    if log.calls[0].request is None:
        trace = assemble(log.name, Reading(log_drafts(log)), Naming())
        for call, request in zip(log.calls, trace.requests, strict=True):
            call.request = request
    reaches = reach_of_prompts(log.calls, providers)
    add_changes(reaches)
    return reaches


def _always_hits(reaches: Sequence[Reach]) -> Usage:
    """A baseline: each call reads all that came before it, and writes the rest."""
    calls = [reach.call for reach in reaches]
    if calls[0].request:
        earlier = [max(end for end, _, _ in reach.spans) for reach in reaches]
    else:
        earlier = [call.previous.prompt_tokens if call.previous else 0 for call in calls]
    prompts = np.array([call.prompt_tokens for call in calls])
    read = np.minimum(np.maximum(earlier, [reach.warm_tokens for reach in reaches]), prompts)
    for_1h = (prompts - read) * [bool(r.marks) and r.marks[-1][2] == 3600 for r in reaches]
    return columns(0 * read, prompts - read - for_1h, for_1h, read, 0 * read)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + f" and {len(names) - 5:,} more" * (len(names) > 5)


def _circumstances(
    logs: Sequence[Log], summary: dict[str, Any], providers: Providers, prices: PriceList
) -> dict[str, Any]:
    notes = [*(*log.notes, *log.assumed) for log in logs]
    if unpriced := summary["unpriced_models"]:
        names = _some(unpriced).replace("(not named)", "requests that name no model")
        notes.append(
            f"No price is known for {names}, so dollars leave out "
            f"{summary['unpriced_requests']:,} requests. Set pricing.model or pricing.models."
        )
    for name in ("anthropic", "openai"):
        books = [book for book in providers.books.values() if book.name == name]
        if unknown := sorted({model for book in books for model in book.unknown_models}):
            notes.append(
                f"The caching rules of {_some(unknown)} are not known; {name}'s are assumed."
            )
    unreadable = [fault for log in logs for fault in log.unreadable]
    rejected = [fault for log in logs for fault in log.rejected]
    recorded = {call.usage is not None for log in logs for call in log.calls}
    return {
        "formats": [log.name for log in logs],
        "unreadable_lines": len(unreadable),
        "unreadable": unreadable[:_MOST_FAULTS],
        "rejected_faults": len(rejected),
        "rejected": rejected[:_MOST_FAULTS],
        "notes": notes,
        "basis": {
            "counters": "recorded"
            if all(recorded)
            else "partly simulated"
            if any(recorded)
            else "simulated",
            "dollars": prices.basis,
            "token_positions": "estimated"
            if any(log.shows == "bodies" for log in logs)
            else "logged",
            "what_ifs": "simulated",
        },
        "kvsim_version": __version__,
    }
