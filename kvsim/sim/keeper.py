"""A tier on the simulated clock: its expiries, its spills and its loads."""

from collections.abc import Callable
from functools import partial

from simpy import Environment

from kvsim.cache.spill import Spill, SpillingTier
from kvsim.cache.tier import Tier
from kvsim.sim.alarm import TIERS, Alarm, priority
from kvsim.sim.device import Device, transfer_s
from kvsim.sim.setup import Setup, TierSpec


class Keeper:
    """Owns one instance of a tier, with its device, and counts the bytes that it moves."""

    def __init__(
        self, env: Environment, number: int, setup: Setup, spec: TierSpec, below: "Keeper | None"
    ) -> None:
        self.spec = spec
        self.below = below
        self.loaded_bytes = 0
        self.spilled_bytes = 0  # into this tier
        # Set by an engine, whose decoding takes pages that it settles only when asked.
        self.catch_up: Callable[[], None] | None = None
        self._setup = setup
        self._device = Device(env, number) if setup.step_time else None
        self._alarm = Alarm(env, priority(TIERS, number), self.tend)
        size = (spec.capacity_pages, setup.page_tokens, spec.ttl_s)
        # A spill that takes no time need not start early.
        watermark = spec.spill_watermark if self._device else 1.0
        self.tier: Tier = SpillingTier(*size, watermark, below.tier) if below else Tier(*size)

    def tend(self, now_s: float) -> None:
        """Do what is due, and set the alarm for what is due next. Call it after any change."""
        if self.catch_up:
            self.catch_up()
        tier = self.tier
        if isinstance(tier, SpillingTier):
            while (spill_s := tier.spill_due_s()) <= now_s:
                if spill := tier.start_spill(now_s):
                    self._send(spill, now_s)
            due_s = min(spill_s, tier.expire(now_s))
        else:
            due_s = tier.expire(now_s)
        tier.trim()
        if due_s < self._alarm.time_s:
            self._alarm.set(due_s)

    def load(self, pages: int, now_s: float) -> float:
        """Copy pages from this tier to VRAM, and return when they are there."""
        size_bytes = pages * self._setup.page_bytes
        if now_s >= self._setup.warmup_s:
            self.loaded_bytes += size_bytes
        if self._device is None:
            return now_s
        vram = self._setup.tiers[0]
        end_s = self._device.load(transfer_s(size_bytes, self.spec, vram), now_s)
        return end_s + self.spec.latency_s + vram.latency_s

    def _send(self, spill: Spill, now_s: float) -> None:
        below = self.below
        assert below
        size_bytes = spill.pages * self._setup.page_bytes
        if now_s >= self._setup.warmup_s:
            below.spilled_bytes += size_bytes
        if below._device and size_bytes:
            latency_s = self.spec.latency_s + below.spec.latency_s
            duration_s = latency_s + transfer_s(size_bytes, self.spec, below.spec)
            below._device.spill(duration_s, now_s, partial(self._sent, spill))
        else:
            self._land(spill, now_s)

    def _sent(self, spill: Spill, now_s: float) -> None:
        if self.catch_up:
            self.catch_up()
        self._land(spill, now_s)
        self.tend(now_s)

    def _land(self, spill: Spill, now_s: float) -> None:
        assert isinstance(self.tier, SpillingTier) and self.below
        self.tier.finish_spill(spill)
        self.below.tend(now_s)
