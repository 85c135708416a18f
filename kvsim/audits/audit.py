"""`kvsim.audit`: from logs to a bill, the cause of each miss, and what to change."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kvsim.audits.bill import Bill, recorded_or
from kvsim.audits.changes import add_changes
from kvsim.audits.from_prompts import reach_of_prompts
from kvsim.audits.from_turns import reach_of_turns
from kvsim.audits.misses import find_misses
from kvsim.audits.reach import Providers, Reach
from kvsim.audits.replay import Replayer, columns
from kvsim.audits.result import Audit
from kvsim.audits.summary import Audited, summarise
from kvsim.audits.what_ifs import what_ifs
from kvsim.config.billing import log_options, price_list
from kvsim.config.loading import Source, load_config
from kvsim.config.resolve import rule_overrides
from kvsim.errors import InputError
from kvsim.logs.call import ANSWER_DELAY_S, Call, Log
from kvsim.logs.files import read_logs
from kvsim.pricing.price_list import PriceList
from kvsim.pricing.rates import Usage
from kvsim.results.documents import check_out
from kvsim.runner import collector_paused
from kvsim.traces.assemble import assemble
from kvsim.traces.draft import Naming, Reading
from kvsim.traces.files import read_trace
from kvsim.traces.from_logs import log_drafts
from kvsim.version import __version__

type Place = str | os.PathLike[str]

_MOST_FAULTS = 20


def audit(
    paths: Place | Sequence[Place] = (),
    *overrides: Mapping[str, Any],
    config: Source = None,
    out: Place | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
    **settings: Any,
) -> Audit:
    """Audit logs, given as files or folders; with none, your own Claude Code transcripts.

    Settings are given as to `kvsim.run`. `out` is a folder to save the audit in.
    """
    checked = load_config(config, *overrides, settings)
    names = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if out is not None:
        check_out(
            out, overwrite, "requests.parquet", "misses.parquet", "requests.csv", "misses.csv"
        )
    prices = price_list(checked)
    model = checked.rules.model or checked.pricing.model
    providers = Providers(checked.platform.text, model, rule_overrides(checked))
    with collector_paused():
        logs, traces = read_logs(names or _own_transcripts(), log_options(checked), progress)
        logs += [_trace_log(path, checked.trace.block_tokens) for path in traces]
        parts = [_audit_log(log, providers, prices) for log in logs if log.calls]
        summary = summarise(parts)
    summary |= _circumstances(logs, summary, providers, prices)
    result = Audit(summary, parts)
    if out is not None:
        result.save(out)
    return result


def _own_transcripts() -> list[str]:
    given = os.environ.get("CLAUDE_CONFIG_DIR")
    homes = [Path(given)] if given else [Path.home() / ".claude", Path.home() / ".config/claude"]
    if found := [str(home / "projects") for home in homes if (home / "projects").is_dir()]:
        return found
    raise InputError(f"{homes[0] / 'projects'} does not exist; give the path of your logs")


def _trace_log(path: str, block_tokens: int | None) -> Log:
    trace = assemble(path, read_trace(path, Naming(block_tokens=block_tokens)), Naming())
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
    bill = Bill(log, prices)
    if log.shows in ("totals", "sizes"):
        return Audited(log, bill, recorded_or(log, None))
    replayer = Replayer(reaches := _reaches(log, providers))
    replayed = replayer.run().usage
    usage, estimated = recorded_or(log, replayed), log.shows == "bodies"
    misses, replayed_misses = (find_misses(replayer, u, bill, estimated) for u in (usage, replayed))
    options = what_ifs(log, replayer, misses, providers, bill)
    return Audited(
        log, bill, usage, replayed, _always_hits(reaches), misses, replayed_misses, options
    )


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
    notes = [note for log in logs for note in log.notes]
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
