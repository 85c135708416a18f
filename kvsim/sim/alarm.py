"""A simpy timeout that can be moved."""

from collections.abc import Callable
from math import inf
from typing import Any

from simpy import Environment, Event
from simpy.events import EventPriority

# At one instant, transfers end, then tiers age, then requests arrive, then workers take a step.
TRANSFERS, TIERS, ARRIVALS, WORKERS, SAMPLES = range(5)


def priority(phase: int, number: int = 0) -> EventPriority:
    """Within a phase, the lower number goes first, so ties never depend on who asked first."""
    return EventPriority(phase << 32 | number)


class _Ring(Event):
    _ok = True
    _value = None

    def __init__(self, callback: Callable[[Any], None]) -> None:
        self.callbacks = [callback]


class Alarm:
    """Calls `ring(time_s)` at the time it was last set to. Far cheaper than a process."""

    def __init__(
        self, env: Environment, rank: EventPriority, ring: Callable[[float], None]
    ) -> None:
        self.time_s = inf
        self._env = env
        self._rank = rank
        self._ring = ring
        self._event: _Ring | None = None

    def set(self, time_s: float) -> None:
        self.time_s = time_s
        self._event = _Ring(self._fire)
        self._env.schedule(self._event, self._rank, time_s - self._env.now)

    def _fire(self, event: _Ring) -> None:
        if event is self._event:
            time_s, self.time_s = self.time_s, inf
            self._ring(time_s)
