"""What a live replay measured, as its part of the JSON."""

from collections.abc import Sequence
from math import fsum
from pathlib import Path
from typing import Any

import msgspec

from kvsim.live.mover import Mover
from kvsim.live.sizing import Room
from kvsim.sim.device import move_s
from kvsim.sim.records import Records
from kvsim.sim.replay import Replay
from kvsim.sim.setup import Setup
from kvsim.store import devices, folder
from kvsim.store.pool import Pool
from kvsim.store.slab import Slab


def findings(
    replay: Replay,
    setup: Setup,
    mover: Mover,
    rooms: Sequence[Room],
    media: Sequence[Pool | Slab],
) -> dict[str, Any]:
    tiers: dict[str, dict[str, Any]] = {}
    notes: list[str] = []
    for room, medium in zip(rooms, media, strict=True):
        tier = tiers.setdefault(room.tier, {"allocated_bytes": 0})
        tier["allocated_bytes"] += room.slots * setup.page_bytes
        if isinstance(room.place, Path) and isinstance(medium, Slab):
            tier |= msgspec.structs.asdict(folder.describe(room.place))
            tier["direct_io"] = medium.direct
            notes += filter(None, [medium.failure])
    for name, tier in list(tiers.items())[1:]:
        tier["loads"] = msgspec.structs.asdict(mover.loads[name])
        tier["spills"] = msgspec.structs.asdict(mover.spills[name])
        if tier.get("in_memory"):
            notes.append(
                f"{tier['path']} is on {tier['file_system']}, which is held in memory, so "
                f"{name}'s measured times are not a disk's. Set tiers.{name}.path."
            )
        elif tier.get("direct_io") is False:
            notes.append(f"{tier['path']} has no direct I/O, so loads may come from memory.")
    if mover.corrupt_blocks:
        notes.append(
            f"{mover.corrupt_blocks:,} blocks did not come back as written, and were recomputed. "
            "The simulated figures still count them as hits."
        )
    pools = [pool for pool in media[: setup.workers] if isinstance(pool, Pool)]
    return {
        "verified_bytes": mover.verified_bytes,
        "corrupt_blocks": mover.corrupt_blocks,
        "devices": {str(pool.device): devices.device_name(pool.device) for pool in pools},
        "tiers": tiers,
        "ttft_alone_s": _first_tokens(replay.records, setup, mover),
        "notes": notes,
    }


def _first_tokens(records: Records, setup: Setup, mover: Mover) -> dict[str, Any]:
    """The mean time of loads and prefill without any other request, by the slowest tier read."""
    times: dict[str, list[tuple[float, float | None]]] = {}
    for request, arrival_s, *reads in zip(
        records.requests, records.arrivals_s, *records.reads, strict=True
    ):
        prefill_s = mover.prefill_s[id(request)]
        if prefill_s is not None and arrival_s >= setup.warmup_s:
            names = [
                "miss",
                *(t.name for t, tokens in zip(setup.tiers, reads, strict=True) if tokens),
            ]
            measured_s = mover.load_s.get(id(request), 0.0) + prefill_s
            alone_s = _alone_s(request.prompt_tokens, reads, setup)
            times.setdefault(names[-1], []).append((measured_s, alone_s))
    return {
        name: {
            "requests": len(pairs),
            "measured_s": fsum(measured_s for measured_s, _ in pairs) / len(pairs),
            "simulated_s": setup.step_time and fsum(s or 0 for _, s in pairs) / len(pairs),
        }
        for name, pairs in times.items()
    }


def _alone_s(tokens: int, reads: Sequence[int], setup: Setup) -> float | None:
    if not setup.step_time:
        return None
    vram = setup.tiers[0]
    time_s = setup.step_time.prefill_s(sum(reads), tokens, setup.max_batch_tokens)
    for source, read in zip(setup.tiers[1:], reads[1:], strict=True):
        if size_bytes := read * setup.page_bytes // setup.page_tokens:
            time_s += move_s(size_bytes, source, vram)
    return time_s
