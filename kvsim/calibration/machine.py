"""Measures this machine's disk, host memory and GPU."""

import msgspec

from kvsim.config.calibration import FORMAT_VERSION, Calibration, SettingKey
from kvsim.config.model_files import find_model, portable
from kvsim.errors import InputError, needs_extra
from kvsim.sim.replay import Progress
from kvsim.units import format_bytes, parse_bytes
lazy from kvsim.calibration.steps import measure_steps

with needs_extra("torch"):
    from kvsim.calibration.compute import measure_gpu
    from kvsim.calibration.transfers import Sample, fit_transfers, sample_transfers
    from kvsim.store import devices, folder
    from kvsim.store.layout import plain_layout
    from kvsim.store.pool import Pool
    from kvsim.store.spill_files import remove_leftovers, scratch_slab

_PAGE_BYTES = (256 << 10, 2 << 20)  # 2 MiB is 16 tokens of Llama-3.1-8B
_POOL_BYTES = 512 << 20


def measure_machine(
    disk: folder.Place,
    device: str | None,
    model: str | None,
    size: str,
    seconds: float,
    progress: Progress | None,
) -> Calibration:
    try:
        shape = find_model(model) if model else None
        file_bytes = max(parse_bytes(size), _POOL_BYTES)
    except ValueError as error:
        raise InputError(str(error)) from None
    gpu, place = devices.choose_device(device), folder.locate(disk)
    remove_leftovers(place)
    if (free_bytes := folder.free_bytes(place)) < file_bytes:
        raise InputError(
            f"{place}: measuring needs {format_bytes(file_bytes)}, and {format_bytes(free_bytes)} "
            "is free; choose another disk, or a smaller --size"
        )
    tell = progress or (lambda done, total: None)
    # The model comes first, since it is the likeliest to fail.
    model_times = []
    if shape:
        model_times = [measure_steps(shape, gpu)]
    tell(1, 4)
    on_disk: list[Sample] = []
    in_memory: list[Sample] = []
    for number, page_bytes in enumerate(_PAGE_BYTES, 2):
        layout, slots = plain_layout(page_bytes, 1), _POOL_BYTES // page_bytes
        vram, file_slots = Pool(layout, slots, gpu, gpu), int(file_bytes / page_bytes)
        with scratch_slab(place, file_slots, vram) as slab:
            on_disk += sample_transfers(vram, slab, file_slots, seconds / 2)
        in_memory += sample_transfers(
            vram, Pool(layout, slots, devices.CPU, gpu), slots, seconds / 9
        )
        tell(number, 4)
    described = msgspec.structs.asdict(folder.describe(place))
    ssd, host = (
        msgspec.structs.replace(fit_transfers(on_disk), **described),
        fit_transfers(in_memory),
    )
    rates = measure_gpu(gpu)
    notes = [f"{place} is held in memory, so these are not a disk's rates."] * bool(ssd.in_memory)
    if not slab.direct:
        notes.append(f"{place} has no direct I/O, so these are partly the page cache's rates.")
    settings: dict[SettingKey, str | int] = {"model": portable(model)} if model else {}
    return Calibration(FORMAT_VERSION, rates, ssd, host, model_times, settings, tuple(notes))
