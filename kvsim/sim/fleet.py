"""The driver, which puts the caches, schedulers and links of a set-up on simpy's clock."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from math import inf

from msgspec.structs import replace
from simpy import Environment

from kvsim.cache.fleet import FleetCache
from kvsim.cache.moves import Lease, Listener, Read, Spill
from kvsim.cache.tier import Tier
from kvsim.prefix.tree import Path
from kvsim.prefix.uses import Uses
from kvsim.sim.alarm import LOADS, SPILLS, TIERS, WORKERS, Alarm, priority
from kvsim.sim.jobs import Job
from kvsim.sim.link import Link, move_s, transfer_s
from kvsim.sim.scheduler import Scheduler
from kvsim.sim.setup import Setup
from kvsim.sim.worker import Worker


class Fleet(Listener):
    """It gives each of the caches' moves its time, and passes it on to the `mover` of the bytes."""

    def __init__(
        self,
        env: Environment,
        setup: Setup,
        uses: Uses,
        finished: Callable[[Job, float], None],
        mover: Listener | None,
    ) -> None:
        self.finished = finished
        self.holds_bytes = mover is not None
        # By tier, after the warm-up: the pages read from it, and those that it gained.
        self.loaded_pages, self.spilled_pages = Counter[Tier](), Counter[Tier]()
        self._env, self._setup, self._mover = env, setup, mover or Listener()
        # A spill that takes no time need not start early.
        levels = [t if setup.step_time else replace(t, spill_watermark=1.0) for t in setup.tiers]
        self.cache = FleetCache(
            levels,
            setup.page_tokens,
            setup.book,
            self,
            setup.workers,
            uses,
            setup.eviction() if setup.eviction else None,
            setup.write_policy,
            setup.offloads_replies,
        )
        self._schedulers = [
            Scheduler(m, self, setup) for m in self.cache.managers if setup.step_time
        ]
        self.workers: list[Worker] = [*self._schedulers] or [
            Worker(m, self) for m in self.cache.managers
        ]
        self.boundaries = [
            Alarm(env, priority(WORKERS, number), scheduler.boundary)
            for number, scheduler in enumerate(self._schedulers)
        ]
        self._tends: dict[Tier, Alarm] = {}
        self._links: dict[Tier, tuple[Link[tuple[Tier, Spill]], Alarm]] = {}
        for number, tier in enumerate(tier for level in self.cache.tiers[::-1] for tier in level):
            self._tends[tier] = Alarm(env, priority(TIERS, number), partial(self._tend, tier))
            if setup.step_time and tier.place[0]:
                ended = Alarm(env, priority(SPILLS, number), partial(self._end_spill, tier))
                self._links[tier] = (Link(), ended)

    def check_invariants(self) -> None:
        for tier in self._tends:
            tier.check_invariants()
        for scheduler in self._schedulers:
            scheduler.check_invariants()

    # For the schedulers

    def resume(self, job: Job, time_s: float) -> None:
        Alarm(self._env, priority(LOADS, job.lease.stamp[0]), partial(self._loaded, job)).set(
            time_s
        )

    def would_load_s(self, tier: Tier, read: Read, now_s: float) -> float:
        setup = self._setup
        size_bytes = (read.end - read.start) * setup.page_bytes // setup.page_tokens
        wait_s = self._links[tier][0].wait_s(now_s)
        return wait_s + move_s(size_bytes, setup.tiers[read.level], setup.tiers[0])

    # For the caches

    def catch_up(self, worker: int, now_s: float) -> None:
        self.workers[worker].catch_up(now_s)

    def wake(self, tier: Tier, time_s: float) -> None:
        if time_s < (alarm := self._tends[tier]).time_s:
            alarm.set(time_s)

    def load(self, tier: Tier, vram: Tier, lease: Lease, read: Read, now_s: float) -> float:
        setup, pages = self._setup, tier.pages(read.end) - tier.pages(read.start)
        if now_s >= setup.warmup_s:
            self.loaded_pages[tier] += pages
        self._mover.load(tier, vram, lease, read, now_s)
        if not self._links:
            return now_s
        (link, ended), source, target = self._links[tier], setup.tiers[read.level], setup.tiers[0]
        end_s = link.load(transfer_s(pages * setup.page_bytes, source, target), now_s)
        if link.spill_end_s < inf:
            ended.set(link.spill_end_s)
        return end_s + (source.latency_s + target.latency_s)

    def send(self, tier: Tier, spill: Spill, now_s: float) -> bool:
        if not (self._links and spill.pages and tier.spills):
            return True
        (link, ended), setup, level = self._links[tier.spills.below], self._setup, tier.place[0]
        size_bytes = spill.pages * setup.page_bytes
        link.spill(move_s(size_bytes, *setup.tiers[level : level + 2]), now_s, (tier, spill))
        if ended.time_s != link.spill_end_s:
            ended.set(link.spill_end_s)
        return False

    def landed(self, tier: Tier, spill: Spill, pages: int, now_s: float) -> None:
        if now_s >= self._setup.warmup_s and tier.spills:
            self.spilled_pages[tier.spills.below] += pages
        self._mover.landed(tier, spill, pages, now_s)

    def wrote(self, vram: Tier, lease: Lease, path: Path, depth: int) -> None:
        self._mover.wrote(vram, lease, path, depth)

    def dropped(self, tier: Tier, strand: int, start: int, end: int) -> None:
        self._mover.dropped(tier, strand, start, end)

    # What alarms call

    def _loaded(self, job: Job, now_s: float) -> None:
        worker = job.lease.worker
        if (boundary_s := self._schedulers[worker].loaded(job, now_s)) is not None:
            self.boundaries[worker].set(boundary_s)

    def _tend(self, tier: Tier, now_s: float) -> None:
        if not tier.place[0]:
            self.workers[tier.place[1]].catch_up(now_s)
        self.wake(tier, tier.tend(now_s))

    def _end_spill(self, below: Tier, now_s: float) -> None:
        link, ended = self._links[below]
        tier, spill = link.end_spill()
        if link.spill_end_s < inf:
            ended.set(link.spill_end_s)
        if not tier.place[0]:
            self.workers[tier.place[1]].catch_up(now_s)
        tier.land(spill, now_s)
        tier.tend(now_s)
