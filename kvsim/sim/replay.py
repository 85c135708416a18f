"""Builds a fleet and replays requests through it."""

from collections.abc import Callable, Sequence
from functools import partial

from simpy import Environment

from kvsim.cache.hierarchy import Cache
from kvsim.cache.spill import SpillingTier
from kvsim.manager.causes import History
from kvsim.manager.lease import Lease
from kvsim.manager.manager import Manager
from kvsim.request import Request
from kvsim.rules.ledger import Ledger
from kvsim.sim.arrivals import Arrivals
from kvsim.sim.engine import Engine
from kvsim.sim.eviction import Policy
from kvsim.sim.job import Job
from kvsim.sim.keeper import Keeper
from kvsim.sim.records import Records
from kvsim.sim.routers import make_router
from kvsim.sim.sampler import Sampler
from kvsim.sim.setup import Setup
from kvsim.sim.worker import InstantWorker, Worker

Progress = Callable[[int, int], None]
"""Called now and then with the number of requests that have ended, and their total."""


class Replay:
    """One run. `requests` must be in order of arrival, and each must fit in VRAM."""

    def __init__(
        self,
        setup: Setup,
        requests: Sequence[Request],
        progress: Progress | None = None,
        progress_every: int = 1024,
    ) -> None:
        self.records = Records(len(requests), len(setup.tiers))
        self._requests = requests
        self._progress = progress
        self._progress_every = progress_every
        self._finished = 0
        self._env = Environment()
        self._done = self._env.event()
        self._arrivals = Arrivals(self._env, setup, requests, self._arrive)
        self._closed_loop = setup.closed_loop
        self._ranks: dict[int, float] = {}  # by the order of an admission
        history = History()
        self.keepers = self._build_tiers(setup)  # by level, then by device
        self.workers = self._build_workers(setup, history)
        self._router = make_router(setup, self.workers, history)
        self.sampler = Sampler(self._env, self.keepers, requests[-1].arrival_s / setup.rate)

    def run(self) -> None:
        """Return once every request has ended, leaving a row for each in `records`."""
        self._env.run(until=self._done)
        self.sampler.take()

    def release(self) -> None:
        """Free the fleet. Its parts refer to each other, so they would wait for the
        garbage collector, which is slow, and paused during a search.
        """
        keepers = (keeper for level in self.keepers for keeper in level)
        parts = [*keepers, *self.workers, *(worker.manager for worker in self.workers)]
        for part in (*parts, self._arrivals, self.sampler, self):
            vars(part).clear()

    def _build_tiers(self, setup: Setup) -> list[list[Keeper]]:
        levels: list[list[Keeper]] = []
        for spec in reversed(setup.tiers):
            keepers = []
            for first in range(0, setup.workers, spec.shared_by):
                below = _keeper_of(levels[-1], first) if levels else None
                number = len(levels) * setup.workers + first
                keepers.append(Keeper(self._env, number, setup, spec, below, self._ranks))
            levels.append(keepers)
        return levels[::-1]

    def _build_workers(self, setup: Setup, history: History) -> list[Worker]:
        workers: list[Worker] = []
        policy = setup.eviction() if setup.eviction else None
        size = setup.tiers[-1].shared_by
        ledgers = [Ledger() for _ in self.keepers[-1]]
        for number in range(setup.workers):
            keepers = [_keeper_of(level, number) for level in self.keepers]
            cache = Cache([keeper.tier for keeper in keepers])
            first = number - number % size
            group = range(first, min(first + size, setup.workers))
            manager = Manager(cache, setup.book, history, ledgers[number // size], group)
            if policy or setup.write_policy == "second_use":
                manager.on_admit = partial(self._admitted, policy, keepers[0])
            if setup.step_time:
                engine = Engine(manager, keepers, self._on_finish, self._env, number, setup)
                history.catch_up[number] = keepers[0].catch_up = engine.catch_up
                workers.append(engine)
            else:
                workers.append(InstantWorker(manager, keepers, self._on_finish))
        return workers

    def _arrive(self, request: Request, now_s: float) -> None:
        number = self._router.route(request, now_s)
        self.workers[number].submit(self.records.open(request, number, now_s), now_s)

    def _admitted(self, policy: Policy | None, vram: Keeper, lease: Lease) -> None:
        order, now_s = lease.stamp
        if policy:
            self._ranks[order] = policy.rank(lease.request, now_s)
        if (
            isinstance(vram.tier, SpillingTier)
            and vram.tier.reused is not None
            and lease.read_tokens
        ):
            vram.tier.reused[order] = lease.read_tokens

    def _on_finish(self, job: Job, now_s: float) -> None:
        self.records.close(job, now_s)
        if self._closed_loop:
            self._arrivals.finished(job.request, now_s)
        self._finished += 1
        if self._finished == len(self._requests):
            self._done.succeed()
        elif self._progress and not self._finished % self._progress_every:
            self._progress(self._finished, len(self._requests))


def _keeper_of(level: list[Keeper], worker: int) -> Keeper:
    return level[worker // level[0].spec.shared_by]
