"""When requests arrive: at their recorded times, or a think time after the turn before."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import count, repeat
from operator import truediv

from simpy import Environment

from kvsim.request import Request, assumed_reply_s
from kvsim.request_table import RequestTable
from kvsim.sim.alarm import ARRIVALS, Alarm, Ring, priority
from kvsim.sim.setup import Setup

_Arrival = tuple[float, int, Request, bool]
"""(time, row, request, whether the trace gives that time)."""


class Arrivals:
    """Calls `arrive(request, row, now_s)` for each request. Ties go in the trace's order."""

    def __init__(
        self,
        env: Environment,
        setup: Setup,
        requests: RequestTable,
        arrive: Callable[[Request, int, float], None],
    ) -> None:
        self._arrive = arrive
        self._next_turns: dict[int, tuple[float, int, Request]] = {}  # by the row before
        times_s = map(truediv, requests.arrivals_s, repeat(setup.rate))
        self._timed: Iterator[_Arrival] = zip(times_s, count(), requests, repeat(True))
        if setup.closed_loop:
            self._timed = iter(self._first_turns())
        self._due = [next(self._timed)]  # a heap; one of them is timed
        self._alarm = Alarm(env, priority(ARRIVALS), self._ring)
        self._alarm.set(self._due[0][0])

    def finished(self, row: int, now_s: float) -> None:
        if following := self._next_turns.pop(row, None):
            think_s, row, request = following
            heappush(self._due, (now_s + think_s, row, request, False))
            self._alarm.set_by(now_s + think_s)

    def _first_turns(self) -> list[_Arrival]:
        firsts, latest = [], dict[tuple[str | None, str | None], tuple[int, Request]]()
        for arrival in self._timed:
            _, row, request, _ = arrival
            found = latest.get((request.workspace, request.session))
            if request.session is not None:
                latest[request.workspace, request.session] = (row, request)
            if found is None:
                firsts.append(arrival)
                continue
            (before_row, before), think_s = found, request.think_s
            if think_s is None:
                gap_s = request.arrival_s - before.arrival_s
                think_s = gap_s - assumed_reply_s(before.output_tokens)
            self._next_turns[before_row] = (max(0.0, think_s), row, request)
        return firsts

    def _ring(self, ring: Ring) -> None:
        due, now_s = self._due, ring.time_s
        while due and due[0][0] <= now_s:
            _, row, request, timed = heappop(due)
            if timed and (following := next(self._timed, None)):
                heappush(due, following)
            self._arrive(request, row, now_s)
        if due:
            self._alarm.set_by(due[0][0])
