"""A worker for which nothing takes time, and what any worker asks of whatever keeps the time."""

from typing import Protocol

from kvsim.cache.manager import CacheManager
from kvsim.cache.moves import Read
from kvsim.cache.tier import Tier
from kvsim.request import Request
from kvsim.sim.jobs import Job


class Driver(Protocol):
    def finished(self, job: Job, now_s: float) -> None: ...

    def resume(self, job: Job, time_s: float) -> None:
        """Call the worker's `loaded` at this time."""

    def would_load_s(self, tier: Tier, read: Read, now_s: float) -> float:
        """How long a load would take, with the wait for its link."""


class Worker:
    """One model replica with its cache. By itself it serves each request as it arrives."""

    def __init__(self, manager: CacheManager, driver: Driver) -> None:
        self.manager = manager
        self.load_tokens = 0  # the prompts of the requests that have not ended
        self._driver = driver

    def submit(self, job: Job, now_s: float) -> float | None:
        """Return the time of the worker's next step boundary, if this has changed it."""
        job.lease = job.usage = self.manager.serve(job.request, now_s)
        job.prefill_start_s = job.first_token_s = now_s
        self._driver.finished(job, now_s)
        return None

    def catch_up(self, now_s: float) -> None:
        """Bring the cache up to date."""

    def prefill_s(self, cached_tokens: int, tokens: int) -> float:
        """How long a prompt would take here by itself. Without timing, a nominal figure."""
        return (tokens - cached_tokens) * 1e-5

    def would_read(self, request: Request, now_s: float) -> int:
        self.catch_up(now_s)
        return self.manager.would_read(request, now_s)
