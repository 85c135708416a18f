"""`kvsim.calibrate`: writes a file of measured rates, which a config can name."""

import os
from math import inf
from pathlib import Path

from kvsim.config.calibration import Calibration, read_calibration
from kvsim.errors import InputError
from kvsim.output import as_path, check_replaceable, write_file
from kvsim.sim.replay import Progress
lazy from kvsim.calibration.machine import measure_machine
lazy from kvsim.calibration.profile import from_profile


def calibrate(
    out: str | os.PathLike[str] | None = None,
    profile: str | os.PathLike[str] | None = None,
    disk: str | os.PathLike[str] | None = None,
    device: str | None = None,
    model: str | None = None,
    size: str = "4GB",
    seconds: float = 5.0,
    progress: Progress | None = None,
) -> Calibration:
    """Measure the disk under the folder `disk`, host memory, the GPU, and a model if one is named.

    The disk is kept busy for `seconds`, within a file of `size`. Drives are faster in short
    bursts, so choose both like the real load. The result is also written to `out`, if given.
    With `profile`, a folder of operator timings, nothing is measured, and `device` names a preset.
    """
    if not 0 < seconds < inf:
        raise InputError(f"--seconds {seconds}: give a number above 0, such as 5")
    if profile is not None and disk is not None:
        raise InputError("--profile measures nothing; calibrate the --disk in a call of its own")
    if out is not None:
        check_replaceable(as_path(out), "calibration", _is_calibration)
    if profile is not None:
        calibration = from_profile(as_path(profile), model, device)
    else:
        calibration = measure_machine(disk, device, model, size, seconds, progress)
    if out is not None:
        write_file(as_path(out), f"{calibration.to_json()}\n".encode())
    return calibration


def _is_calibration(path: Path) -> bool:
    try:
        return bool(read_calibration(str(path)))
    except ValueError:
        return False
