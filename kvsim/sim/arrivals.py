"""When requests arrive: at their recorded times, or a think time after the turn before."""

from collections.abc import Callable, Iterator
from itertools import count, repeat
from operator import truediv

from simpy import Environment

from kvsim.request import Request, assumed_reply_s
from kvsim.request_table import RequestTable
from kvsim.sim.alarm import ARRIVALS, NEXT_TURNS, Alarm, Ring, priority
from kvsim.sim.setup import Setup

_Arrival = tuple[Request, int, float]
"""A request, its row, and its time."""


class Arrivals:
    """Calls `arrive(request, row, now_s)` for each request. Ties go in the trace's order."""

    def __init__(
        self,
        env: Environment,
        setup: Setup,
        requests: RequestTable,
        arrive: Callable[[Request, int, float], None],
    ) -> None:
        self._env = env
        self._arrive = arrive
        self._next_turns: dict[int, _Arrival] = {}  # by the row before, with their think times
        times_s = map(truediv, requests.arrivals_s, repeat(setup.rate))
        self._timed: Iterator[_Arrival] = zip(requests, count(), times_s)
        if setup.closed_loop:
            self._timed = iter(self._first_turns())
        self._next = next(self._timed)
        self._alarm = Alarm(env, priority(ARRIVALS), self._ring)
        self._alarm.set(self._next[2])

    def finished(self, row: int, now_s: float) -> None:
        if following := self._next_turns.pop(row, None):
            request, row, think_s = following
            rank = priority(NEXT_TURNS, row)
            alarm = Alarm(self._env, rank, lambda ring: self._arrive(request, row, ring.time_s))
            alarm.set(now_s + think_s)

    def _first_turns(self) -> list[_Arrival]:
        firsts, latest = [], dict[tuple[str | None, str | None], _Arrival]()
        for arrival in self._timed:
            request, row, _ = arrival
            found = latest.get((request.workspace, request.session))
            if request.session is not None:
                latest[request.workspace, request.session] = arrival
            if found is None:
                firsts.append(arrival)
                continue
            (before, before_row, _), think_s = found, request.think_s
            if think_s is None:
                gap_s = request.arrival_s - before.arrival_s
                think_s = gap_s - assumed_reply_s(before.output_tokens)
            self._next_turns[before_row] = (request, row, max(0.0, think_s))
        return firsts

    def _ring(self, ring: Ring) -> None:
        arrive, now_s = self._arrive, ring.time_s
        arrive(*self._next)
        for request, row, time_s in self._timed:
            if time_s > now_s:
                self._next = (request, row, time_s)
                self._alarm.set(time_s)
                break
            arrive(request, row, now_s)
