"""A storage device, on which loads and spills contend for time."""

from collections import deque
from collections.abc import Callable

from simpy import Environment

from kvsim.sim.alarm import SPILLS, Alarm, Ring, priority
from kvsim.sim.setup import TierSpec


def transfer_s(size_bytes: int, source: TierSpec, target: TierSpec) -> float:
    return size_bytes / min(source.read_bytes_per_s, target.write_bytes_per_s)


def latency_s(source: TierSpec, target: TierSpec) -> float:
    return source.latency_s + target.latency_s


def move_s(size_bytes: int, source: TierSpec, target: TierSpec) -> float:
    """From start to arrival, on an idle device."""
    return latency_s(source, target) + transfer_s(size_bytes, source, target)


class Device:
    """Serves one transfer at a time. Loads go in order of arrival, and suspend any spill."""

    def __init__(self, env: Environment, number: int) -> None:
        self._loads_end_s = 0.0
        self._spills: deque[tuple[float, Callable[[float], None]]] = deque()
        self._alarm = Alarm(env, priority(SPILLS, number), self._end_spill)

    def wait_s(self, now_s: float) -> float:
        return max(self._loads_end_s - now_s, 0.0)

    def load(self, duration_s: float, now_s: float) -> float:
        """Queue a load, and return when it ends."""
        self._loads_end_s = max(self._loads_end_s, now_s) + duration_s
        if self._spills:
            self._alarm.set(self._alarm.ring.time_s + duration_s)
        return self._loads_end_s

    def spill(self, duration_s: float, now_s: float, then: Callable[[float], None]) -> None:
        """Queue a spill, and call `then` with the time when it ends."""
        self._spills.append((duration_s, then))
        if len(self._spills) == 1:
            self._start_spill(now_s)

    def _start_spill(self, now_s: float) -> None:
        self._alarm.set(max(self._loads_end_s, now_s) + self._spills[0][0])

    def _end_spill(self, ring: Ring) -> None:
        (_, then), now_s = self._spills.popleft(), ring.time_s
        if self._spills:
            self._start_spill(now_s)
        then(now_s)
