"""Records how full the tiers are, at even steps of simulated time."""

from simpy import Environment

from kvsim.sim.alarm import SAMPLES, Alarm, priority
from kvsim.sim.fleet import Fleet

type Sample = tuple[float, list[int]]
"""(time in seconds, each level's pages in use over the whole fleet)."""

_STEPS_S = (0.01, 0.1, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600)
_MOST_SAMPLES = 240


class Sampler:
    """About a hundred steps cover the arrivals. If the run goes on far longer, steps double."""

    def __init__(self, env: Environment, fleet: Fleet, span_s: float) -> None:
        self.samples: list[Sample] = []
        self._fleet = fleet
        self._step_s: float = next((s for s in _STEPS_S if 120 * s >= span_s), span_s / 120)
        Alarm(env, priority(SAMPLES), self._ring).set(self._step_s)

    def take(self, now_s: float) -> None:
        """Close the current step."""
        for worker in self._fleet.workers:
            worker.catch_up(now_s)
        used = [sum(t.used_pages + t.reserved_pages for t in ts) for ts in self._fleet.cache.tiers]
        self.samples.append((self._step_s * (len(self.samples) + 1), used))

    def _ring(self, now_s: float) -> float:
        self.take(now_s)
        if len(self.samples) == _MOST_SAMPLES:
            del self.samples[::2]
            self._step_s *= 2
        return self._step_s * (len(self.samples) + 1)
