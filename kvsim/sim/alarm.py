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


class Ring(Event):
    """An event that has succeeded from the start, as simpy's own timeouts have."""

    _ok = True
    _value = None
    time_s = 0.0  # exactly as it was set: simpy's clock adds a delay, and so may round


class Alarm:
    """Calls `on_ring(ring)` at the time that it was last set to. Far cheaper than a process."""

    def __init__(
        self, env: Environment, rank: EventPriority, on_ring: Callable[[Ring], None]
    ) -> None:
        self.ring = Ring(env)  # it has callbacks while it is set
        self._env = env
        self._rank = rank
        self._callbacks: list[Any] = [on_ring]

    def set(self, time_s: float) -> None:
        ring, env = self.ring, self._env
        if ring.callbacks:
            # simpy cannot take an event back, but one without callbacks does nothing.
            ring.callbacks = []
            ring = self.ring = Ring(env)
        ring.callbacks = self._callbacks
        ring.time_s = time_s
        env.schedule(ring, self._rank, time_s - env.now)

    def set_by(self, time_s: float) -> None:
        """See that it rings no later than this."""
        if time_s < (self.ring.time_s if self.ring.callbacks else inf):
            self.set(time_s)
