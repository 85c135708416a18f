"""Replays requests through a fleet."""

from collections.abc import Callable

from simpy import Environment

from kvsim.request import Request
from kvsim.request_table import RequestTable
from kvsim.sim.arrivals import Arrivals
from kvsim.sim.fleet import Fleet
from kvsim.sim.job import Job
from kvsim.sim.records import Records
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
        progress_every: int | None = None,
    ) -> None:
        self.records = Records(requests, len(setup.tiers))
        self._progress = progress
        # Forgetting comes with it, and that takes a moment for each worker.
        self._progress_every = progress_every or max(256, setup.workers)
        self._unfinished = len(requests)
        self._uses = requests.uses()
        self._book = setup.book
        self._env = Environment()
        self._done = self._env.event()
        self._arrivals = Arrivals(self._env, setup, requests, self._arrive)
        self._closed_loop = setup.closed_loop
        self._fleet = Fleet(self._env, setup, self._uses, self._on_finish)
        self.keepers, self.workers = self._fleet.keepers, self._fleet.workers
        self._router = make_router(setup, self.workers, self._uses)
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
        if marks := self._book[request.model].breakpoints(request):
            request.marks, request.stored_tokens = marks, marks[-1][0]
        job = Job(request, row, now_s, request.prompt_tokens)
        self.workers[self._router.route(request, now_s)].submit(job, now_s)

    def _on_finish(self, job: Job, now_s: float) -> None:
        self.records.close(job, now_s)
        if self._closed_loop:
            self._arrivals.finished(job.row, now_s)
        self._uses.end(job.request.path)
        self._unfinished = unfinished = self._unfinished - 1
        if unfinished % self._progress_every:
            return
        self._router.forget(dead := self._uses.take_dead())
        self._fleet.forget(dead)
        if not unfinished:
            self._done.succeed()
        elif self._progress:
            total = len(self.records.requests)
            self._progress(total - unfinished, total)
