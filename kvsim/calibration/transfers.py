"""Measures loads and spills, through the code that the store itself uses."""

from functools import partial
from random import Random

from kvsim.calibration.fit import fit_costs
from kvsim.calibration.timing import time_s
from kvsim.config.calibration import Transfers
from kvsim.errors import InputError
from kvsim.live.sources import Noise
from kvsim.store.pool import Pool
from kvsim.store.shelf import transfer
from kvsim.store.slab import Slab


def measure_transfers(vram: Pool, other: Pool | Slab, slots: int, budget_s: float) -> Transfers:
    """Prompts of many sizes are written to VRAM, spilled, and later loaded, as in a replay."""
    random, noise = Random(0), Noise(vram)
    longest = min(slots, len(vram.rows)) // 2
    amounts = []
    times_s: list[float] = []
    total_s = 0.0
    while total_s < budget_s or len(times_s) < 40:
        size = round(longest ** random.uniform(0.3, 1))
        here, there = (_stretch(random, size, end) for end in (len(vram.rows), slots))
        size_bytes = size * vram.layout.page_bytes
        if len(times_s) % 2:
            work = partial(transfer, other, there, vram, here)
            amounts.append((1, size_bytes, 0))
        else:
            work = partial(transfer, vram, here, other, there)
            amounts.append((1, 0, size_bytes))
        written = _stretch(random, size, len(vram.rows))
        noise.fill([(len(times_s), slot) for slot in written], written)
        times_s.append(time_s(work, vram.device))
        total_s += times_s[-1]
        if isinstance(other, Slab) and other.failure:
            raise InputError(other.failure)
    latency_s, *byte_s = fit_costs(amounts, times_s)
    # What counts is the time of many transfers together, so the slow ones must weigh in too.
    rates = []
    for first, cost_s in zip((1, 0), byte_s, strict=True):
        moved_bytes = sum(sum(amount[1:]) for amount in amounts[first::2])
        moving_s = sum(times_s[first::2]) - latency_s * len(times_s[first::2])
        rates.append(moved_bytes / moving_s if moving_s > 0 else 1 / cost_s)
    return Transfers(rates[0], rates[1], latency_s)


def _stretch(random: Random, size: int, end: int) -> range:
    start = random.randrange(end - size + 1)
    return range(start, start + size)
