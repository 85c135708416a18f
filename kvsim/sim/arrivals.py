"""When requests arrive: at their recorded times, or a think time after the turn before."""

from collections.abc import Callable, Iterator
from functools import partial

from simpy import Environment

from kvsim.request import assumed_reply_s
from kvsim.sim.alarm import ARRIVALS, NEXT_TURNS, Alarm, priority
from kvsim.sim.jobs import Job
from kvsim.sim.setup import Setup


class Arrivals:
    """Calls `arrive(job, now_s)` for each job. Ties go in the trace's order."""

    def __init__(
        self,
        env: Environment,
        jobs: Iterator[Job],
        setup: Setup,
        arrive: Callable[[Job, float], None],
    ) -> None:
        self._env = env
        self._arrive = arrive
        self._rate = setup.rate
        self._next_turns: dict[Job, tuple[Job, float]] = {}  # with their think times
        self._timed = iter(self._first_turns(jobs)) if setup.closed_loop else jobs
        self._next = next(self._timed)
        Alarm(env, priority(ARRIVALS), self._ring).set(self._next.arrival_s)

    def finished(self, job: Job, now_s: float) -> None:
        if following := self._next_turns.pop(job, None):
            job, think_s = following
            job.arrival_s = now_s + think_s
            rank = priority(NEXT_TURNS, job.row)
            Alarm(self._env, rank, partial(self._arrive, job)).set(job.arrival_s)

    def _first_turns(self, jobs: Iterator[Job]) -> list[Job]:
        firsts, latest = [], dict[tuple[str | None, str | None], Job]()
        for job in jobs:
            request = job.request
            before = latest.get((request.workspace, request.session))
            if request.session is not None:
                latest[request.workspace, request.session] = job
            if before is None:
                firsts.append(job)
                continue
            if (think_s := request.think_s) is None:
                gap_s = request.arrival_s - before.request.arrival_s
                think_s = gap_s - assumed_reply_s(before.request.output_tokens)
            self._next_turns[before] = (job, max(0.0, think_s) / self._rate)
        return firsts

    def _ring(self, now_s: float) -> float | None:
        arrive = self._arrive
        arrive(self._next, now_s)
        for job in self._timed:
            if job.arrival_s > now_s:
                self._next = job
                return job.arrival_s
            arrive(job, now_s)
        return None
