"""What is simulated, in plain values."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from msgspec import Struct

from kvsim.cache.eviction import Policy
from kvsim.cache.tier import Level
from kvsim.hardware.step_time import StepTime
from kvsim.rules.book import RuleBook


class TierSpec(Level, frozen=True):
    read_bytes_per_s: float = inf
    write_bytes_per_s: float = inf
    latency_s: float = 0.0
    page_bytes: int = 1
    # For a live replay: whether a lower tier is host memory, and if not, where its files go.
    in_memory: bool = False
    path: str | None = None
    usd_per_gb_month: float = 0.0
    endurance: float = inf  # times its capacity, written each day


class RouterSpec(Struct, frozen=True):
    name: str
    ttl_s: float = inf
    load_weight: float = 0.0
    seed: int = 0
    make: Callable[..., Any] | None = None  # with its options, or a user's own


class Setup(Struct, frozen=True):
    workers: int
    router: RouterSpec
    book: RuleBook
    tiers: Sequence[TierSpec]
    page_tokens: int
    page_bytes: int  # as moved between tiers; VRAM may hold several copies
    max_batch_tokens: int
    max_sequences: int
    step_time: StepTime | None  # None: nothing takes any time
    warmup_s: float = 0.0
    free_vram_bytes: float = inf  # what the GPUs really have for KV
    timing_basis: str = "data-sheet hardware rates"
    rate: float = 1.0  # how many times faster than recorded the requests arrive
    closed_loop: bool = False
    eviction: Callable[[], Policy] | None = None  # None is LRU
    write_policy: str = "write_back"
    loads_if_sooner: bool = False
    overlaps_loads: bool = False
    offloads_replies: bool = True
    context_tokens: int | None = None  # the most that the model takes
    worker_hourly_usd: float | None = None
