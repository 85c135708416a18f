"""What each subcommand calls and prints. Each imports only what it uses."""

import atexit
import gc
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any
lazy import shlex

import msgspec

import kvsim
from kvsim.cli.output import printing, progress_bar
from kvsim.errors import InputError, printable
from kvsim.views.document import Document
from kvsim.views.terminal import show
lazy from kvsim.config.json_schema import config_schema
lazy from kvsim.config.loading import parse_overrides
lazy from kvsim.views.audit import audit_document
lazy from kvsim.views.machine import calibration_document
lazy from kvsim.views.plan import plan_document
lazy from kvsim.views.run import run_document
lazy from kvsim.views.sweep import list_document, saved_document


def run(arguments: Namespace) -> None:
    _skip_collection()
    result = _call(kvsim.run, "Replaying", arguments)
    _print(arguments, result.summary, lambda: run_document(result))


def audit(arguments: Namespace) -> int:
    def call(config: Any, *overrides: Any, out: str | None, **options: Any) -> kvsim.Audit:
        return kvsim.audit(arguments.paths, config, out, *overrides, **options)

    _skip_collection()
    result = _call(call, "Reading", arguments)
    _print(arguments, result.summary, lambda: audit_document(result))
    if (rate := result.summary["hit_rate"]) < (least := arguments.fail_under or 0):
        print(f"kvsim: the hit rate, {rate:.2%}, is under {least:.2%}", file=sys.stderr)
        return 1
    return 0


def plan(arguments: Namespace) -> None:
    _skip_collection()
    result = _call(kvsim.plan, "Searching", arguments)
    _print(arguments, result.summary, lambda: plan_document(result))


def sweep(arguments: Namespace) -> int:
    if arguments.dry_run:
        points = kvsim.list_points(arguments.config, *_overrides(arguments))
        _print(arguments, {"points": points}, lambda: list_document(points))
        return 0
    if arguments.out is None:
        raise InputError("a sweep needs --out DIR for its results, or --dry-run to list its points")
    try:
        where = {"jobs": arguments.jobs, "scheduler": arguments.scheduler}
        tables = _call(kvsim.sweep, "Sweeping", arguments, **where)
    except KeyboardInterrupt:
        print("Stopped. The same command, without --overwrite, resumes.", file=sys.stderr)
        raise
    rows = zip(tables.manifest.points, tables.summaries, strict=True)
    data = {"axes": tables.axes, "points": [{"labels": p.labels, **s} for p, s in rows]}
    hint = f"For pictures: kvsim report {shlex.quote(arguments.out)}"
    _print(arguments, data, lambda: saved_document(tables), hint)
    return 1 if any(tables.columns["error"]) else 0


def report(arguments: Namespace) -> None:
    path = kvsim.report(arguments.folder, arguments.out, overwrite=arguments.overwrite)
    with printing():
        print(printable(f"Wrote {path}"))


def schema(arguments: Namespace) -> None:
    _print(arguments, config_schema())


def calibrate(arguments: Namespace) -> None:
    keys = ("out", "profile", "disk", "device", "model", "size", "seconds")
    with progress_bar("Measuring") as progress:
        found = kvsim.calibrate(progress=progress, **{key: getattr(arguments, key) for key in keys})
    _print(arguments, found, lambda: calibration_document(found, arguments.out))


def _call[T](function: Callable[..., T], label: str, arguments: Namespace, **options: Any) -> T:
    options |= {"out": arguments.out, "overwrite": arguments.overwrite}
    if getattr(arguments, "csv", False):
        if arguments.out is None:
            raise InputError("--csv needs --out DIR")
        options["save_csv"] = True
    with progress_bar(label) as progress:
        return function(arguments.config, *_overrides(arguments), progress=progress, **options)


def _print(
    arguments: Namespace,
    data: object,
    document: Callable[[], Document] | None = None,
    hint: str = "",
) -> None:
    with printing():
        if document and not arguments.json:
            show(document())
            print(printable(hint), end="\n" * bool(hint))
        else:
            print(msgspec.json.format(msgspec.json.encode(data, enc_hook=str)).decode())


def _skip_collection() -> None:
    """The process ends with its command, so collecting garbage, then or before, would be wasted."""
    gc.disable()
    atexit.register(gc.freeze)


def _overrides(arguments: Namespace) -> list[dict[str, Any]]:
    trace = {} if getattr(arguments, "trace", None) is None else {"trace": arguments.trace}
    return [trace, *parse_overrides(arguments.set)]
