"""What each subcommand calls and prints. Each imports only what it uses."""

import atexit
import gc
from argparse import Namespace
from typing import Any

import kvsim
from kvsim.report.progress import progress_bar


def run(arguments: Namespace) -> None:
    # The process ends with this run, so collecting garbage, then or before, would be wasted.
    gc.disable()
    atexit.register(gc.freeze)
    with progress_bar("Replaying") as progress:
        result = kvsim.run(arguments.config, *_overrides(arguments), progress=progress)
    if arguments.json:
        print(result.to_json())
    else:
        from kvsim.report.terminal import print_summary

        print_summary(result.summary)


def calibrate(arguments: Namespace) -> None:
    options = {
        key: getattr(arguments, key) for key in ("disk", "device", "model", "size", "seconds")
    }
    with progress_bar("Measuring") as progress:
        calibration = kvsim.calibrate(arguments.out, progress=progress, **options)
    if arguments.json:
        print(calibration.to_json())
    else:
        from kvsim.report.measured import print_calibration

        print_calibration(calibration, arguments.out)


def _overrides(arguments: Namespace) -> list[dict[str, Any]]:
    from kvsim.config.loading import parse_overrides

    trace = {} if arguments.trace is None else {"trace": arguments.trace}
    return [trace, *parse_overrides(arguments.set)]
