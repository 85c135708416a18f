"""What each subcommand calls and prints. Each imports only what it uses."""

import atexit
import gc
import sys
from argparse import Namespace
from typing import Any

import msgspec

import kvsim
from kvsim.cli.output import printing
from kvsim.errors import InputError, printable
from kvsim.reports.progress import progress_bar
lazy from kvsim.config.json_schema import config_schema
lazy from kvsim.config.loading import parse_overrides
lazy from kvsim.reports import sweep_text
lazy from kvsim.reports.audit_text import print_audit
lazy from kvsim.reports.measured import print_calibration
lazy from kvsim.reports.plan_text import print_plan
lazy from kvsim.reports.terminal import print_summary


def run(arguments: Namespace) -> None:
    _skip_collection()
    saving = _saving(arguments)
    with progress_bar("Replaying") as progress:
        result = kvsim.run(arguments.config, *_overrides(arguments), progress=progress, **saving)
    with printing():
        if arguments.json:
            print(result.to_json())
        else:
            print_summary(result.summary)


def audit(arguments: Namespace) -> int:
    _skip_collection()
    options = _saving(arguments)
    places = (arguments.paths, arguments.config, options.pop("out"))
    with progress_bar("Reading") as progress:
        result = kvsim.audit(*places, *_overrides(arguments), progress=progress, **options)
    with printing():
        if arguments.json:
            _print_json(result.summary)
        else:
            print_audit(result.summary)
    if (rate := result.summary["hit_rate"]) < (arguments.fail_under or 0):
        print(
            f"kvsim: the hit rate, {rate:.2%}, is under {arguments.fail_under:.2%}", file=sys.stderr
        )
        return 1
    return 0


def plan(arguments: Namespace) -> None:
    _skip_collection()
    options = _saving(arguments)
    with progress_bar("Searching") as progress:
        result = kvsim.plan(arguments.config, *_overrides(arguments), progress=progress, **options)
    with printing():
        if arguments.json:
            _print_json(result.summary)
        else:
            print_plan(result)


def sweep(arguments: Namespace) -> int:
    if arguments.dry_run:
        points = kvsim.list_points(arguments.config, *_overrides(arguments))
        with printing():
            if arguments.json:
                _print_json({"points": points})
            else:
                sweep_text.print_list(points)
        return 0
    if arguments.out is None:
        raise InputError("a sweep needs --out DIR for its results, or --dry-run to list its points")
    options = _saving(arguments) | {"jobs": arguments.jobs, "scheduler": arguments.scheduler}
    try:
        with progress_bar("Sweeping") as progress:
            tables = kvsim.sweep(
                arguments.config, *_overrides(arguments), progress=progress, **options
            )
    except KeyboardInterrupt:
        print("Stopped. The same command, without --overwrite, resumes.", file=sys.stderr)
        raise
    with printing():
        if arguments.json:
            rows = zip(tables.manifest.points, tables.summaries, strict=True)
            _print_json(
                {"axes": tables.axes, "points": [{"labels": p.labels, **s} for p, s in rows]}
            )
        else:
            sweep_text.print_sweep(tables)
    return 1 if any(tables.columns["error"]) else 0


def report(arguments: Namespace) -> None:
    path = kvsim.report(arguments.folder, arguments.out, overwrite=arguments.overwrite)
    with printing():
        print(printable(f"Wrote {path}"))


def schema(arguments: Namespace) -> None:
    with printing():
        _print_json(config_schema())


def calibrate(arguments: Namespace) -> None:
    options = {
        key: getattr(arguments, key)
        for key in ("profile", "disk", "device", "model", "size", "seconds")
    }
    with progress_bar("Measuring") as progress:
        calibration = kvsim.calibrate(arguments.out, progress=progress, **options)
    with printing():
        if arguments.json:
            print(calibration.to_json())
        else:
            print_calibration(calibration, arguments.out)


def _skip_collection() -> None:
    """The process ends with its command, so collecting garbage, then or before, would be wasted."""
    gc.disable()
    atexit.register(gc.freeze)


def _print_json(data: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(data, enc_hook=str)).decode())


def _saving(arguments: Namespace) -> dict[str, Any]:
    csv = {"save_csv": True} if getattr(arguments, "csv", False) else {}
    if csv and arguments.out is None:
        raise InputError("--csv needs --out DIR")
    return {"out": arguments.out, "overwrite": arguments.overwrite, **csv}


def _overrides(arguments: Namespace) -> list[dict[str, Any]]:
    trace = {} if getattr(arguments, "trace", None) is None else {"trace": arguments.trace}
    return [trace, *parse_overrides(arguments.set)]
