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


class Alarm(Event):
    """Calls `ring(time_s)` at the time it was last set to. Far cheaper than a process.

    It is its own event, scheduled anew by every `set`; a moved alarm ignores its earlier times.
    """

    _ok = True
    _value = None

    def __init__(
        self, env: Environment, rank: EventPriority, ring: Callable[[float], None]
    ) -> None:
        self.env = env
        self.time_s = inf
        self._callbacks: list[Callable[[Any], None]] = [self._fire]
        self.callbacks = self._callbacks
        self._rank = rank
        self._ring = ring
        self._due_s = inf  # `time_s` on simpy's clock, which adds a delay and so may round

    def set(self, time_s: float) -> None:
        now_s = self.env.now
        self.time_s, self._due_s = time_s, now_s + (time_s - now_s)
        self.env.schedule(self, self._rank, time_s - now_s)

    def _fire(self, _: Any) -> None:
        self.callbacks = self._callbacks
        if self.env.now == self._due_s:
            time_s = self.time_s
            self.time_s = self._due_s = inf
            self._ring(time_s)
