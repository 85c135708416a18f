"""When requests arrive: at their recorded times, or a think time after the turn before."""

from collections.abc import Callable, Sequence
from heapq import heappop, heappush

from simpy import Environment

from kvsim.request import Request, assumed_reply_s
from kvsim.sim.alarm import ARRIVALS, Alarm, priority
from kvsim.sim.setup import Setup


class Arrivals:
    """Calls `arrive(request, now_s)` for each request. Ties go in the trace's order."""

    def __init__(
        self,
        env: Environment,
        setup: Setup,
        requests: Sequence[Request],
        arrive: Callable[[Request, float], None],
    ) -> None:
        self._rate = setup.rate
        self._arrive = arrive
        self._next_turns: dict[int, tuple[int, Request, float]] = {}  # by id() of the turn before
        self._timed = iter(
            self._first_turns(requests) if setup.closed_loop else enumerate(requests)
        )
        self._due: list[tuple[float, int, bool, Request]] = []  # a heap; one of them is timed
        self._alarm = Alarm(env, priority(ARRIVALS), self._ring)
        self._take_timed()
        self._alarm.set(self._due[0][0])

    def finished(self, request: Request, now_s: float) -> None:
        if following := self._next_turns.pop(id(request), None):
            number, request, think_s = following
            heappush(self._due, (now_s + think_s, number, False, request))
            if now_s + think_s < self._alarm.time_s:
                self._alarm.set(now_s + think_s)

    def _first_turns(self, requests: Sequence[Request]) -> list[tuple[int, Request]]:
        firsts, latest = [], dict[tuple[str | None, str | None], Request]()
        for number, request in enumerate(requests):
            before = latest.get((request.workspace, request.session))
            if request.session is not None:
                latest[request.workspace, request.session] = request
            if before is None:
                firsts.append((number, request))
                continue
            think_s = request.think_s
            if think_s is None:
                think_s = (
                    request.arrival_s - before.arrival_s - assumed_reply_s(before.output_tokens)
                )
            self._next_turns[id(before)] = (number, request, max(0.0, think_s))
        return firsts

    def _take_timed(self) -> None:
        for number, request in self._timed:
            heappush(self._due, (request.arrival_s / self._rate, number, True, request))
            break

    def _ring(self, now_s: float) -> None:
        due = self._due
        while due and due[0][0] <= now_s:
            _, _, timed, request = heappop(due)
            if timed:
                self._take_timed()
            self._arrive(request, now_s)
        if due and due[0][0] != self._alarm.time_s:
            self._alarm.set(due[0][0])
