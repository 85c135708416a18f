"""What a live replay measured, as its part of the JSON."""

from collections.abc import Sequence
from math import fsum
from pathlib import Path
from typing import Any

import msgspec

from kvsim.cache.moves import Lease
from kvsim.live.mover import LiveMover
from kvsim.live.sizing import Room
from kvsim.sim.link import move_s
from kvsim.sim.setup import Setup
from kvsim.store import devices, folder
from kvsim.store.pool import Pool
from kvsim.store.slab import Slab


def findings(
    setup: Setup,
    mover: LiveMover,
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
        "ttft_alone_s": _first_tokens(setup, mover),
        "notes": notes,
    }


def _first_tokens(setup: Setup, mover: LiveMover) -> dict[str, Any]:
    """The mean time of loads and prefill without any other request, by the slowest tier read."""
    times: dict[str, list[tuple[float, float | None]]] = {}
    for token in mover.first_tokens.values():
        lease = token.lease
        if token.prefill_s is not None and lease.stamp[1] >= setup.warmup_s:
            tier = setup.tiers[lease.loads[-1].level if lease.loads else 0]
            pair = (token.load_s + token.prefill_s, _alone_s(lease, setup))
            times.setdefault(tier.name if lease.read_tokens else "miss", []).append(pair)
    return {
        name: {
            "requests": len(pairs),
            "measured_s": fsum(measured_s for measured_s, _ in pairs) / len(pairs),
            "simulated_s": setup.step_time and fsum(s or 0 for _, s in pairs) / len(pairs),
        }
        for name, pairs in times.items()
    }


def _alone_s(lease: Lease, setup: Setup) -> float | None:
    if not setup.step_time:
        return None
    tokens = lease.request.prompt_tokens
    time_s = setup.step_time.prefill_s(lease.read_tokens, tokens, setup.max_batch_tokens)
    for load in lease.loads:
        size_bytes = (load.end - load.start) * setup.page_bytes // setup.page_tokens
        time_s += move_s(size_bytes, setup.tiers[load.level], setup.tiers[0])
    return time_s
