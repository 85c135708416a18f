"""How much room a live replay needs, and whether this machine has it."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from msgspec import Struct

from kvsim.errors import InputError
from kvsim.request_table import RequestTable
from kvsim.sim.keeper import Keeper
from kvsim.sim.replay import Replay
from kvsim.sim.setup import Setup, TierSpec
from kvsim.store import devices, folder
from kvsim.store.pool import slot_bytes
from kvsim.units import format_bytes

_SPARE = 0.9  # the share of what is free that a replay may take


class Room(Struct, frozen=True):
    """One device of a tier: the most pages that it ever holds, and where they go."""

    tier: str
    slots: int
    place: torch.device | Path


def rehearse(setup: Setup, requests: RequestTable, gpus: Sequence[torch.device]) -> list[Room]:
    """Replay without tensors. There is a room for each keeper, level by level."""
    replay = Replay(setup, requests)
    peaks = {keeper: 1 for level in replay.keepers for keeper in level}

    def note(keeper: Keeper, *_: object) -> None:
        tier = keeper.tier
        peaks[keeper] = max(peaks[keeper], tier.used_pages + max(0, tier.reserved_pages))

    for worker, vram in zip(replay.workers, replay.keepers[0], strict=True):
        worker.manager.on_write = partial(note, vram)
    for keeper in peaks:
        keeper.on_load = lambda lease, *_: note(replay.keepers[0][lease.worker])
        if keeper.below:
            keeper.on_spill = partial(note, keeper.below)
    replay.run()
    return [
        Room(keeper.spec.name, peaks[keeper], _place(keeper.spec) if depth else gpus[n % len(gpus)])
        for depth, level in enumerate(replay.keepers)
        for n, keeper in enumerate(level)
    ]


def check_room(rooms: Sequence[Room], page_bytes: int, extra: Counter[torch.device]) -> None:
    """Refuse rooms that do not fit. `extra` is what each device needs besides them."""
    needs: dict[str, Counter[str]] = {}
    free: dict[str, int] = {}
    for room in rooms:
        size_bytes = room.slots * slot_bytes(page_bytes)
        for name, free_bytes in _draws_on(room.place):
            free[name] = free_bytes
            needs.setdefault(name, Counter())[room.tier] += size_bytes
    for device, size_bytes in extra.items():
        needs[_draws_on(device)[0][0]]["the model"] += size_bytes
    faults = [
        f"{' and '.join(f'{format_bytes(size)} for {user}' for user, size in need.items())} "
        f"in {name}, which has {format_bytes(free[name])} free"
        for name, need in needs.items()
        if need.total() > free[name] * _SPARE
    ]
    if faults:
        raise InputError(
            f"tensors: this set-up does not fit this machine. It needs {'; and '.join(faults)}. "
            "Use fewer workers, smaller tiers or a smaller model, as configs/live-laptop.yaml does"
        )


def _place(spec: TierSpec) -> torch.device | Path:
    return devices.CPU if spec.in_memory else folder.locate(spec.path)


def _draws_on(place: torch.device | Path) -> list[tuple[str, int]]:
    """The name and free bytes of each thing that a place uses up."""
    if isinstance(place, torch.device):
        name = "host memory" if place == devices.CPU else str(place)
        return [(name, devices.memory_bytes(place)[0])]
    disk = folder.describe(place)
    space = (f"{disk.file_system} on {disk.device}", folder.free_bytes(place))
    return [space, *_draws_on(devices.CPU)] if disk.in_memory else [space]
