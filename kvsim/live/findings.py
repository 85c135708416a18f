"""What a live replay measured, as its part of the JSON."""

from collections.abc import Sequence
from math import fsum
from pathlib import Path
from typing import Any

import msgspec

from kvsim.live.mover import Mover
from kvsim.live.sizing import Room
from kvsim.sim.device import latency_s, transfer_s
from kvsim.sim.job import Job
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
        "ttft_alone_s": _first_tokens(replay.jobs, setup, mover),
        "notes": notes,
    }


def _first_tokens(jobs: Sequence[Job], setup: Setup, mover: Mover) -> dict[str, Any]:
    """The mean time of loads and prefill without any other request, by the slowest tier read."""
    times: dict[str, list[tuple[float, float | None]]] = {}
    for job in jobs:
        request = id(job.request)
        prefill_s = mover.prefill_s[request]
        if job.usage and prefill_s is not None and job.request.arrival_s >= setup.warmup_s:
            name = setup.tiers[job.usage.reads[-1].level].name if job.usage.reads else "miss"
            measured_s = mover.load_s.get(request, 0.0) + prefill_s
            times.setdefault(name, []).append((measured_s, _alone_s(job, setup)))
    return {
        name: {
            "requests": len(pairs),
            "measured_s": fsum(measured_s for measured_s, _ in pairs) / len(pairs),
            "simulated_s": setup.step_time and fsum(s or 0 for _, s in pairs) / len(pairs),
        }
        for name, pairs in times.items()
    }


def _alone_s(job: Job, setup: Setup) -> float | None:
    if not (job.usage and setup.step_time):
        return None
    tokens, vram = job.request.prompt_tokens, setup.tiers[0]
    time_s = setup.step_time.prefill_s(job.usage.read_tokens, tokens, setup.max_batch_tokens)
    for read in job.usage.reads:
        if read.level:
            size_bytes = (read.end - read.start) * setup.page_bytes // setup.page_tokens
            source = setup.tiers[read.level]
            time_s += latency_s(source, vram) + transfer_s(size_bytes, source, vram)
    return time_s
