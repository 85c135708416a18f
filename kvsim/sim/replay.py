"""Replays requests through a fleet."""

from collections.abc import Callable

from simpy import Environment

from kvsim.request import Request
from kvsim.request_table import BATCH_ROWS, RequestTable
from kvsim.sim.arrivals import Arrivals
from kvsim.sim.fleet import Fleet
from kvsim.sim.job import Job
from kvsim.sim.records import UNFINISHED_S, Records
from kvsim.sim.routers import make_router
from kvsim.sim.sampler import Sampler
from kvsim.sim.setup import Setup

Progress = Callable[[int, int], None]
"""Called now and then with the number of requests that have ended, and their total."""


class Replay:
    """One run. `requests` must be in order of arrival, and each must fit in VRAM."""

    def __init__(
        self,
        setup: Setup,
        requests: RequestTable,
        progress: Progress | None = None,
        progress_every: int = 1024,
    ) -> None:
        self.records = Records(requests, len(setup.tiers))
        self._progress = progress
        self._progress_every = progress_every
        self._unfinished = len(requests)
        self._retired_batches = 0
        self._env = Environment()
        self._done = self._env.event()
        self._arrivals = Arrivals(self._env, setup, requests, self._arrive)
        self._closed_loop = setup.closed_loop
        self._fleet = Fleet(self._env, setup, self._on_finish)
        self.keepers, self.workers = self._fleet.keepers, self._fleet.workers
        self._router = make_router(setup, self.workers)
        self.sampler = Sampler(self._env, self.keepers, requests.arrivals_s[-1] / setup.rate)

    def run(self) -> None:
        """Return once every request has ended, with `records` in order of arrival."""
        self._env.run(until=self._done)
        self.sampler.take(self._env.now)
        if self._closed_loop:
            self.records.sort()

    def release(self) -> None:
        """Free the fleet. Its parts refer to each other, so they would wait for the
        garbage collector, which is slow, and paused during a search.
        """
        keepers = (keeper for level in self.keepers for keeper in level)
        parts = [*keepers, *self.workers, *(worker.manager for worker in self.workers)]
        for part in (*parts, self._arrivals, self.sampler, self):
            vars(part).clear()

    def _arrive(self, request: Request, row: int, now_s: float) -> None:
        self.workers[self._router.route(request, now_s)].submit(Job(request, row, now_s), now_s)

    def _on_finish(self, job: Job, now_s: float) -> None:
        self.records.close(job, now_s)
        if self._closed_loop:
            self._arrivals.finished(job.row, now_s)
        self._unfinished -= 1
        if self._unfinished % self._progress_every:
            return
        if not self._unfinished:
            self._done.succeed()
            return
        self._forget()
        if self._progress:
            total = len(self.records.requests)
            self._progress(total - self._unfinished, total)

    def _forget(self) -> None:
        """Drop the notes on strands that only finished requests use, so memory stays level."""
        retired = self.records.requests.retired
        while (batch := self._retired_batches) < len(retired):
            rows = slice(batch * BATCH_ROWS, (batch + 1) * BATCH_ROWS)
            if UNFINISHED_S in self.records.finishes_s[rows]:
                break
            self._router.forget(retired[batch])
            self._fleet.forget(set(retired[batch]))
            self._retired_batches += 1
