"""What is simulated, in plain values."""

from collections.abc import Sequence
from math import inf

from msgspec import Struct

from kvsim.rules.book import RuleBook
from kvsim.sim.step_time import StepTime


class TierSpec(Struct, frozen=True):
    name: str
    capacity_pages: float  # of one device
    ttl_s: float
    read_bytes_per_s: float = inf
    write_bytes_per_s: float = inf
    latency_s: float = 0.0
    shared_by: int = 1
    spill_watermark: float = 1.0
    # For a live replay: whether a lower tier is host memory, and if not, where its files go.
    in_memory: bool = False
    path: str | None = None


class RouterSpec(Struct, frozen=True):
    name: str
    ttl_s: float = inf
    load_weight: float = 0.0
    seed: int = 0


class Setup(Struct, frozen=True):
    workers: int
    router: RouterSpec
    book: RuleBook
    tiers: Sequence[TierSpec]
    page_tokens: int
    page_bytes: int
    max_batch_tokens: int
    max_sequences: int
    step_time: StepTime | None  # None: nothing takes any time
    warmup_s: float = 0.0
    free_vram_bytes: float = inf  # what the GPUs really have for KV
    timing_basis: str = "assumed hardware rates"
