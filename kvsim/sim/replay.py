"""Replays requests through a fleet."""

from collections.abc import Callable

from simpy import Environment

from kvsim.cache.moves import Listener
from kvsim.request_table import BATCH_ROWS, RequestTable
from kvsim.sim.arrivals import Arrivals
from kvsim.sim.fleet import Fleet
from kvsim.sim.jobs import Job, Records, jobs_of
from kvsim.sim.routers import make_router
from kvsim.sim.sampler import Sampler
from kvsim.sim.setup import Setup

type Progress = Callable[[int, int], None]
"""Called now and then with the number of requests that have ended, and their total."""


class Replay:
    """One run. `requests` must be in order of arrival, and each must fit in VRAM.

    Jobs are made and recorded in batches, because short loops run faster than one long one.
    """

    def __init__(
        self,
        setup: Setup,
        requests: RequestTable,
        progress: Progress | None = None,
        batch_size: int | None = None,
        mover: Listener | None = None,
    ) -> None:
        self.records = Records(requests, len(setup.tiers))
        self._progress = progress
        # A batch takes a moment for each worker.
        self._batch_size = min(batch_size or max(BATCH_ROWS, setup.workers), len(requests))
        self._ended: list[Job] = []
        self._unfinished = len(requests)
        self._uses = requests.uses()
        self.env = Environment()
        self._done = self.env.event()
        self._arrivals = Arrivals(self.env, jobs_of(requests, setup), setup, self._arrive)
        self._closed_loop = setup.closed_loop
        self.fleet = Fleet(self.env, setup, self._uses, self._on_finish, mover)
        self._router = make_router(setup, self.fleet.workers, self._uses)
        self.sampler = Sampler(self.env, self.fleet, requests.arrivals_s[-1] / setup.rate)

    def run(self) -> None:
        """Return once every request has ended, with `records` in order of arrival."""
        self.env.run(until=self._done)
        self.sampler.take(self.env.now)
        if self._closed_loop:
            self.records.sort()

    def release(self) -> None:
        """Free the fleet. Its parts refer to each other, so they would wait for the
        garbage collector, which is slow, and paused during a search.
        """
        fleet, cache = self.fleet, self.fleet.cache
        for part in (*fleet.workers, *cache.managers, cache, fleet, self._arrivals, self):
            vars(part).clear()

    def _arrive(self, job: Job, now_s: float) -> None:
        worker = self._router.route(job.request, now_s)
        if (boundary_s := self.fleet.workers[worker].submit(job, now_s)) is not None:
            self.fleet.boundaries[worker].set(boundary_s, now_s)

    def _on_finish(self, job: Job, now_s: float) -> None:
        job.finish_s = now_s
        self._ended.append(job)
        self._router.finished(job.lease.worker)
        if self._closed_loop:
            self._arrivals.finished(job, now_s)
        if len(self._ended) == self._batch_size:
            self._close_batch()

    def _close_batch(self) -> None:
        """Record the jobs that have ended, and drop the notes that no other job needs."""
        self.records.close(self._ended)
        dead = self._uses.end(job.request.path for job in self._ended)
        self._router.forget(dead)
        self.fleet.cache.forget(dead)
        self._unfinished -= len(self._ended)
        self._ended.clear()
        self._batch_size = min(self._batch_size, self._unfinished)
        if not self._unfinished:
            self._done.succeed()
        elif self._progress:
            total = len(self.records.requests)
            self._progress(total - self._unfinished, total)
