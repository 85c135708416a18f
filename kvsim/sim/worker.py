"""What all workers share, and the worker for which nothing takes time."""

from collections.abc import Callable, Sequence

from kvsim.manager.lease import Lease
from kvsim.manager.manager import Manager
from kvsim.request import Request
from kvsim.sim.job import Job
from kvsim.sim.keeper import Keeper

type OnFinish = Callable[[Job, float], None]


class Worker:
    """One model replica with its cache, as a router sees it."""

    def __init__(self, manager: Manager, keepers: Sequence[Keeper], on_finish: OnFinish) -> None:
        self.cache = manager.cache
        self.load_tokens = 0  # the prompts of the requests that have not ended
        self.manager = manager
        self.number = manager.worker
        # Set by a router that wants to know whose load has fallen.
        self.relieved: set[int] = set()
        self._keepers = keepers
        self._on_finish = on_finish
        # The last of several tiers changes only when a spill lands, which tends it.
        self._tended = keepers[:-1] or keepers

    def submit(self, job: Job, now_s: float) -> None:
        raise NotImplementedError

    def catch_up(self, now_s: float) -> None:
        """Bring the cache up to date."""

    def prefill_s(self, cached_tokens: int, tokens: int) -> float:
        """How long a prompt would take here by itself. Without timing, a nominal figure."""
        return (tokens - cached_tokens) * 1e-5

    def would_read(self, request: Request, now_s: float) -> int:
        self.catch_up(now_s)
        return self.manager.would_read(request, now_s)

    def _load(self, lease: Lease, now_s: float) -> float:
        """Start the lease's reads from lower tiers, and return when the last one ends."""
        keepers = self._keepers
        return max(keepers[r.level].load(lease, r, now_s) for r in lease.loads)

    def _tend(self, now_s: float) -> None:
        for keeper in self._tended:
            keeper.tend(now_s)


class InstantWorker(Worker):
    """Serves each request at the moment it arrives, for hit rates alone."""

    def submit(self, job: Job, now_s: float) -> None:
        manager, tokens = self.manager, job.request.prompt_tokens
        job.usage = lease = manager.admit(job.request, tokens, now_s)
        if lease.loads:
            self._load(lease, now_s)
            manager.loaded(lease)
        manager.publish(lease, now_s)
        manager.finish(lease, tokens, now_s)
        self._tend(now_s)
        job.prefill_start_s = job.first_token_s = now_s
        self._on_finish(job, now_s)
