"""Records how full the tiers are, at even steps of simulated time."""

from collections.abc import Sequence

from simpy import Environment

from kvsim.sim.alarm import SAMPLES, Alarm, Ring, priority
from kvsim.sim.keeper import Keeper

type Sample = tuple[float, list[int]]
"""(time in seconds, each level's pages in use over the whole fleet)."""

_STEPS_S = (0.01, 0.1, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_MOST_SAMPLES = 240


class Sampler:
    """About a hundred steps cover the arrivals. If the run goes on far longer, steps double."""

    def __init__(
        self, env: Environment, keepers: Sequence[Sequence[Keeper]], span_s: float
    ) -> None:
        self.samples: list[Sample] = []
        self._keepers = keepers
        self._step_s: float = next((s for s in _STEPS_S if 120 * s >= span_s), span_s / 120)
        self._alarm = Alarm(env, priority(SAMPLES), self._ring)
        self._alarm.set(self._step_s)

    def take(self, now_s: float) -> None:
        """Close the current step."""
        for keeper in self._keepers[0]:
            if keeper.catch_up:
                keeper.catch_up(now_s)
        used = [sum(k.tier.used_pages + k.tier.reserved_pages for k in ks) for ks in self._keepers]
        self.samples.append((self._step_s * (len(self.samples) + 1), used))

    def _ring(self, ring: Ring) -> None:
        self.take(ring.time_s)
        if len(self.samples) == _MOST_SAMPLES:
            del self.samples[::2]
            self._step_s *= 2
        self._alarm.set(self._step_s * (len(self.samples) + 1))
