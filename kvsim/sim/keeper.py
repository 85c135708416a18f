"""A tier on the simulated clock: its expiries, its spills and its loads."""

from collections.abc import Callable, Sequence
from functools import partial

from simpy import Environment

from kvsim.cache.moves import Read, Spill
from kvsim.cache.ranked import RankedSpillingTier, RankedTier
from kvsim.cache.spill import SpillingTier
from kvsim.cache.tier import Tier
from kvsim.manager.lease import Lease
from kvsim.sim.alarm import TIERS, Alarm, priority
from kvsim.sim.device import Device, latency_s, move_s, transfer_s
from kvsim.sim.setup import Setup, TierSpec


class Keeper:
    """Owns one instance of a tier, with its device, and counts the bytes that it moves."""

    def __init__(
        self,
        env: Environment,
        number: int,
        setup: Setup,
        spec: TierSpec,
        below: Keeper | None,
        ranks: Sequence[float],
    ) -> None:
        self.spec = spec
        self.below = below
        self.loaded_bytes = 0
        self.spilled_bytes = 0  # into this tier
        # Set by an engine, whose decoding takes pages that it settles only when asked.
        self.catch_up: Callable[[float], None] | None = None
        # Set by a live replay: told as a load from this tier starts, and as its spill lands.
        self.on_load: Callable[[Lease, Read, float], None] | None = None
        self.on_spill: Callable[[Spill, float], None] | None = None
        self._setup = setup
        self._device = Device(env, number) if setup.step_time else None
        self._alarm = Alarm(env, priority(TIERS, number), lambda ring: self.tend(ring.time_s))
        size = (spec.capacity_pages, setup.page_tokens, spec.ttl_s)
        # A spill that takes no time need not start early.
        watermark = spec.spill_watermark if self._device else 1.0
        if setup.write_policy != "write_back":
            watermark = 0.0
        spilling = (watermark, below.tier, self._send) if below else None
        self.tier: Tier
        if setup.eviction:
            kind = RankedSpillingTier if spilling else RankedTier
            self.tier = kind(*size, *spilling or (), ranks=ranks)
        else:
            self.tier = SpillingTier(*size, *spilling) if spilling else Tier(*size)
        if isinstance(self.tier, SpillingTier) and spec is setup.tiers[0]:
            self.tier.usual_limit = 0 if setup.write_policy == "second_use" else float("inf")

    def tend(self, now_s: float) -> None:
        """Do what is due, and set the alarm for what is due next. Call it after any change."""
        if self.catch_up:
            self.catch_up(now_s)
        self._alarm.set_by(self.tier.tend(now_s))

    def load(self, lease: Lease, read: Read, now_s: float) -> float:
        """Copy tokens from this tier to VRAM, and return when they are there."""
        pages = self.tier.pages(read.end) - self.tier.pages(read.start)
        size_bytes = pages * self._setup.page_bytes
        if now_s >= self._setup.warmup_s:
            self.loaded_bytes += size_bytes
        if self.on_load:
            self.on_load(lease, read, now_s)
        if self._device is None:
            return now_s
        vram = self._setup.tiers[0]
        end_s = self._device.load(transfer_s(size_bytes, self.spec, vram), now_s)
        return end_s + latency_s(self.spec, vram)

    def would_load_s(self, read: Read, now_s: float) -> float:
        """How long `load` would take, with the wait for the device."""
        assert self._device
        size_bytes = (read.end - read.start) * self._setup.page_bytes // self._setup.page_tokens
        return self._device.wait_s(now_s) + move_s(size_bytes, self.spec, self._setup.tiers[0])

    def _send(self, spill: Spill, now_s: float) -> None:
        below = self.below
        assert below
        if below._device and spill.pages:
            duration_s = move_s(spill.pages * self._setup.page_bytes, self.spec, below.spec)
            below._device.spill(duration_s, now_s, partial(self._sent, spill))
        else:
            self._land(spill, now_s)

    def _sent(self, spill: Spill, now_s: float) -> None:
        if self.catch_up:
            self.catch_up(now_s)
        self._land(spill, now_s)
        self.tend(now_s)

    def _land(self, spill: Spill, now_s: float) -> None:
        """A spill's bytes are those that the tier below gains, and keeps once it has made room."""
        below, pages = self.below, self.tier.pages
        assert isinstance(self.tier, SpillingTier) and below
        held = below.tier.depth(spill.path)
        self.tier.finish_spill(spill)
        below.tend(now_s)
        gained = pages(below.tier.depth(spill.path)) - pages(held)
        if gained > 0 and now_s >= self._setup.warmup_s:
            below.spilled_bytes += gained * self._setup.page_bytes
        if self.on_spill:
            self.on_spill(spill, now_s)
