"""A simpy timeout that can be moved."""

from collections.abc import Callable
from heapq import heappush
from math import inf
from typing import Any

from simpy import Environment, Event

# The order of what happens at one instant.
SPILLS, TIERS, ARRIVALS, NEXT_TURNS, LOADS, WORKERS, SAMPLES = range(7)


def priority(phase: int, number: int = 0) -> int:
    """Within a phase, the lower number goes first, so ties never depend on who asked first."""
    return phase << 32 | number


class _Ring(Event):
    """An event that has succeeded from the start, as simpy's own timeouts have."""

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._ok, self._value = True, None


class Alarm:
    """Calls `on_ring(now_s)` at the time that it was last set to, and again at any that this
    returns. Far cheaper than a process.
    """

    def __init__(
        self, env: Environment, rank: int, on_ring: Callable[[float], float | None]
    ) -> None:
        self.time_s = inf
        self._ring = _Ring(env)
        self._rank = rank
        self._on_ring = on_ring
        # simpy's `schedule` takes a delay, and adding that to its clock would round the time.
        self._queue: list[Any] = env._queue
        self._ids = env._eid

    def set(self, time_s: float) -> None:
        ring = self._ring
        if ring.callbacks:
            # simpy cannot take an event back, but one without callbacks does nothing.
            ring.callbacks = []
            ring = self._ring = _Ring(ring.env)
        ring.callbacks = [self._call]
        self.time_s = time_s
        heappush(self._queue, (time_s, self._rank, next(self._ids), ring))

    def _call(self, ring: Event) -> None:
        now_s, self.time_s = self.time_s, inf
        if (time_s := self._on_ring(now_s)) is not None:
            ring.callbacks, self.time_s = [self._call], time_s
            heappush(self._queue, (time_s, self._rank, next(self._ids), ring))
