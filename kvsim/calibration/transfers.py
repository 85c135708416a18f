"""Measures loads and spills, through the code that the store itself uses."""

from collections.abc import Iterator, Sequence
from functools import partial
from random import Random

from msgspec import Struct

from kvsim.calibration.timing import fit_costs, time_s
from kvsim.config.calibration import Transfers
from kvsim.errors import InputError
from kvsim.live.sources import Noise
from kvsim.store.pool import Pool
from kvsim.store.shelf import transfer
from kvsim.store.slab import Slab

_FEWEST_PAIRS = 20


class Sample(Struct, frozen=True):
    is_load: bool
    pages: int
    size_bytes: int
    time_s: float


def sample_transfers(
    vram: Pool, other: Pool | Slab, slots: int, budget_s: float
) -> Iterator[Sample]:
    """Prompts of many sizes are computed, spilled and loaded, as in a replay."""
    random, noise = Random(0), Noise(vram)
    longest = min(slots, len(vram.rows)) // 2
    pairs, head, total_s = 0, 0, 0.0
    while total_s < budget_s or pairs < _FEWEST_PAIRS:
        pairs += 1
        pages = round(longest ** random.uniform(0.3, 1))
        for is_load in (False, True):
            computed, here, there = (
                _stretch(random, pages, end) for end in (len(vram.rows), len(vram.rows), slots)
            )
            if not is_load:  # LRU reuses the slots that were written longest ago
                head = head + pages if head + pages <= slots else pages
                there = range(head - pages, head)
            noise.fill([(pairs, slot) for slot in computed], computed)
            route = (other, there, vram, here) if is_load else (vram, here, other, there)
            elapsed_s = time_s(partial(transfer, *route), vram.device)
            total_s += elapsed_s
            yield Sample(is_load, pages, pages * vram.layout.page_bytes, elapsed_s)
        if isinstance(other, Slab) and other.failure:
            raise InputError(other.failure)


def fit_transfers(samples: Sequence[Sample]) -> Transfers:
    """A transfer takes a latency, a time for each page, and a time for each byte."""
    amounts = [
        (1, s.pages, s.size_bytes * s.is_load, s.size_bytes * (not s.is_load)) for s in samples
    ]
    latency_s, page_s, _, _ = fit_costs(amounts, [sample.time_s for sample in samples])

    def rate(is_load: bool) -> float:
        """From the totals, since a drive's stalls delay a replay even though they are few."""
        some = [sample for sample in samples if sample.is_load == is_load]
        total_s = sum(sample.time_s for sample in some)
        moving_s = total_s - sum(latency_s + page_s * sample.pages for sample in some)
        return sum(sample.size_bytes for sample in some) / max(moving_s, total_s / 100)

    return Transfers(rate(True), rate(False), latency_s, page_s)


def _stretch(random: Random, size: int, end: int) -> range:
    start = random.randrange(end - size + 1)
    return range(start, start + size)
