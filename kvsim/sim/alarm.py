"""A simpy timeout that can be moved."""

from collections.abc import Callable
from math import inf
from typing import Any

from simpy import Environment, Event, Timeout

# The order of what happens at one instant.
SPILLS, TIERS, ARRIVALS, NEXT_TURNS, LOADS, WORKERS, SAMPLES = range(7)


def priority(phase: int, number: int = 0) -> int:
    """Within a phase, the lower number goes first, so ties never depend on who asked first."""
    return phase << 32 | number


class _Nowhere(Environment):
    """Makes events that have succeeded, without putting them on any queue."""

    def schedule(self, event: Event, priority: int = 0, delay: float = 0) -> None:
        pass


_NOWHERE = _Nowhere()


class Alarm:
    """Calls `on_ring(now_s)` at the time that it was last set to, and again at any that this
    returns. Far cheaper than a process.
    """

    def __init__(
        self, env: Environment, rank: int, on_ring: Callable[[float], float | None]
    ) -> None:
        self.time_s = inf
        self._env = env
        self._ring = Timeout(_NOWHERE, 0)
        self._rank: Any = rank
        self._on_ring = on_ring
        self._callbacks: list[Any] = [self._call]

    def set(self, time_s: float, now_s: float | None = None) -> None:
        ring = self._ring
        if ring.callbacks:
            # simpy cannot take an event back, but one without callbacks does nothing.
            ring.callbacks = []
            ring = self._ring = Timeout(_NOWHERE, 0)
        ring.callbacks, self.time_s = self._callbacks, time_s
        if now_s is None:
            now_s = self._env.now
        # simpy adds a delay to its clock. That can round unless it is at most the time so far.
        if now_s + (delay_s := time_s - now_s) != time_s:
            ring.callbacks, delay_s = [lambda _: self.set(time_s)], 0.75 * delay_s
        self._env.schedule(ring, self._rank, delay_s)

    def _call(self, ring: Event) -> None:
        now_s, self.time_s = self.time_s, inf
        if (time_s := self._on_ring(now_s)) is not None:
            self.set(time_s, now_s)
