"""How much room a live replay needs, and whether this machine has it."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import torch
from msgspec import Struct

from kvsim.cache.moves import Lease, Listener, Read, Spill
from kvsim.cache.tier import Tier
from kvsim.errors import InputError
from kvsim.prefix.tree import Path as Prefix
from kvsim.request_table import RequestTable
from kvsim.sim.replay import Replay
from kvsim.sim.setup import Setup, TierSpec
from kvsim.store import devices, folder
from kvsim.store.pool import slot_bytes
from kvsim.units import format_bytes

_SPARE = 0.9  # the share of what is free that a replay may take


class Room(Struct, frozen=True):
    """One device of a tier: the most pages that it ever holds, and where they go."""

    tier: str
    key: tuple[int, int]  # the tier's place in the fleet
    slots: int
    place: torch.device | Path


class _Peaks(Listener):
    holds_bytes = True

    def __init__(self) -> None:
        self.pages = Counter[Tier]()

    def load(self, tier: Tier, vram: Tier, lease: Lease, read: Read, now_s: float) -> float:
        self._note(vram)
        return now_s

    def landed(self, tier: Tier, spill: Spill, pages: int, now_s: float) -> None:
        assert tier.spills
        self._note(tier.spills.below)

    def wrote(self, vram: Tier, lease: Lease, path: Prefix, depth: int) -> None:
        self._note(vram)

    def _note(self, tier: Tier) -> None:
        self.pages[tier] = max(self.pages[tier], tier.used_pages + max(0, tier.reserved_pages))


def rehearse(setup: Setup, requests: RequestTable, gpus: Sequence[torch.device]) -> list[Room]:
    """Replay without tensors. There is a room for each tier, level by level."""
    replay = Replay(setup, requests, mover=(peaks := _Peaks()))
    replay.run()
    return [
        Room(
            spec.name,
            t.place,
            peaks.pages[t] or 1,
            _place(spec) if t.place[0] else gpus[n % len(gpus)],
        )
        for spec, level in zip(setup.tiers, replay.fleet.cache.tiers, strict=True)
        for n, t in enumerate(level)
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
