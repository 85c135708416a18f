"""`kvsim.calibrate`: measures this machine, and writes a file that a config can name."""

import os
from collections.abc import Callable
from pathlib import Path

import msgspec

from kvsim.config.calibration import FORMAT_VERSION, Calibration, read_calibration
from kvsim.config.model_files import find_model
from kvsim.errors import InputError, needs_extra
from kvsim.units import format_bytes

with needs_extra("torch"):
    from kvsim.calibration.compute import measure_gpu
    from kvsim.calibration.transfers import measure_transfers
    from kvsim.store import devices, folder
    from kvsim.store.layout import plain_layout
    from kvsim.store.pool import Pool
    from kvsim.store.scratch import remove_leftovers, scratch_slab

_PAGE_TOKENS = 16
_USUAL_PAGE_BYTES = 2 << 20  # Llama-3.1-8B's
_POOL_BYTES = 512 << 20
_FILE_BYTES = 2 << 30


def calibrate(
    out: str | os.PathLike[str] | None = None,
    *,
    disk: str | os.PathLike[str] | None = None,
    device: str | None = None,
    model: str | None = None,
    seconds: float = 5.0,
    progress: Callable[[int, int], None] | None = None,
) -> Calibration:
    """Measure the disk under the folder `disk`, host memory, the GPU, and a model if one is named.

    `seconds` is how long the disk is kept busy. The result is also written to `out`, if given.
    """
    if out is not None:
        _check_target(Path(out).expanduser())
    try:
        shape = find_model(model) if model else None
    except ValueError as error:
        raise InputError(f"model: {error}") from None
    gpu, place = devices.choose_device(device), folder.locate(disk)
    remove_leftovers(place)
    if (free_bytes := folder.free_bytes(place)) < _FILE_BYTES:
        raise InputError(
            f"{place}: measuring needs {format_bytes(_FILE_BYTES)}, and {format_bytes(free_bytes)} "
            "is free; choose another disk"
        )
    tell = progress or (lambda done, total: None)
    page_bytes = _PAGE_TOKENS * shape.kv_bytes_per_token(1) if shape else _USUAL_PAGE_BYTES
    layout, slots = plain_layout(page_bytes, _PAGE_TOKENS), max(4, _POOL_BYTES // page_bytes)
    vram = Pool(layout, slots, gpu, gpu)
    file_slots = max(slots, _FILE_BYTES // page_bytes)
    with scratch_slab(place, file_slots, vram) as slab:
        ssd = measure_transfers(vram, slab, file_slots, seconds)
    ssd = msgspec.structs.replace(ssd, **msgspec.structs.asdict(folder.describe(place)))
    tell(1, 4)
    host = measure_transfers(vram, Pool(layout, slots, devices.CPU, gpu), slots, seconds / 5)
    del vram
    tell(2, 4)
    rates = measure_gpu(gpu)
    tell(3, 4)
    model_times = None
    if shape:
        from kvsim.calibration.steps import measure_steps

        model_times = measure_steps(shape, gpu)
    notes = [f"{place} is held in memory, so these are not a disk's rates."] * bool(ssd.in_memory)
    calibration = Calibration(FORMAT_VERSION, rates, ssd, host, model_times, tuple(notes))
    if out is not None:
        Path(out).expanduser().write_text(calibration.to_json() + "\n")
    return calibration


def _check_target(path: Path) -> None:
    """Before the work, not after it. Only an earlier calibration may be replaced."""
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: cannot write in {path.parent}; choose another --out")
    if path.exists() and (path.is_dir() or path.stat().st_size):
        try:
            read_calibration(str(path))
        except ValueError:
            raise InputError(
                f"{path} exists, and is no calibration; choose another --out"
            ) from None
