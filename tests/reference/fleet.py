"""The clock: at each instant, ask everything whether it has something to do."""

from math import inf

from tests.reference.tier import Tier
from tests.reference.worker import Job, Worker


class Fleet:
    def __init__(self, setup):
        self.setup, self.timed = setup, setup.step_time is not None
        self.order = 0
        self.levels = []
        for spec in reversed(setup.tiers):
            self.levels.insert(0, [
                Tier(spec, setup.page_tokens, self.tier_of(0, first), self.timed)
                for first in range(0, setup.workers, spec.shared_by)
            ])  # fmt: skip
        self.tiers = [tier for level in reversed(self.levels) for tier in level]
        ledgers = {tier: {} for tier in self.levels[-1]}
        self.workers = []
        for number in range(setup.workers):
            tiers = [self.tier_of(level, number) for level in range(len(self.levels))]
            self.workers.append(Worker(self, tiers, ledgers[tiers[-1]]))
        self.fills = [0.0] * setup.workers
        self.jobs = []

    def tier_of(self, level, worker):
        if not self.levels:
            return None
        return self.levels[level][worker // self.levels[level][0].spec.shared_by]

    def stamp(self, now_s):
        self.order += 1
        return self.order, now_s

    def route(self, prompt, now_s):
        if self.setup.router.name == "round_robin":
            return len(self.jobs) % len(self.workers)
        choices = []
        for number, worker in enumerate(self.workers):
            live = [job for job in self.jobs if job.worker == number and job.finish_s is None]
            load = sum(job.prompt.size for job in live) * self.setup.router.load_weight
            charge = load + self.fills[number]
            read = worker.would_read(prompt, now_s)
            choices.append((charge - read, charge, number, read))
        _, _, number, read = min(choices)
        self.fills[number] += (prompt.size - read) * 0.02
        return number

    def load(self, tier, pages, now_s):
        tier.loaded_pages += pages
        if not self.timed:
            return now_s
        duration_s = pages * self.setup.page_bytes / tier.spec.read_bytes_per_s
        tier.loads_end_s = max(tier.loads_end_s, now_s) + duration_s
        tier.spill_end_s += duration_s
        return tier.loads_end_s + tier.spec.latency_s

    def tend(self, tier, now_s):
        while tier.spill_due_s() <= now_s:
            pages, below = tier.start_spill(now_s), tier.below
            if pages is None:
                continue
            if pages and self.timed:
                rate = min(tier.spec.read_bytes_per_s, below.spec.write_bytes_per_s)
                latency_s = tier.spec.latency_s + below.spec.latency_s
                below.spills.append((latency_s + pages * self.setup.page_bytes / rate, tier))
                self.start_device(below, now_s)
            else:
                self.land(tier, now_s)
        tier.expire(now_s)
        tier.trim()

    def land(self, source, now_s):
        below, prompt = source.below, source.leaving[0]
        held = below.depth(prompt)
        source.finish_spill()
        self.tend(below, now_s)
        gained = prompt[held : below.depth(prompt)]
        below.spilled_pages += below.pages(below.tokens[name] for name in gained)

    def start_device(self, tier, now_s):
        if tier.spills and tier.spill_end_s == inf:
            tier.spill_end_s = max(tier.loads_end_s, now_s) + tier.spills[0][0]

    def replay(self, prompts):
        prompts = list(prompts)
        while prompts or any(job.finish_s is None for job in self.jobs):
            now_s = min(
                [prompt.arrival_s for prompt in prompts[:1]]
                + [min(tier.due_s(), tier.spill_end_s) for tier in self.tiers]
                + [worker.boundary_s for worker in self.workers]
                + [run.loaded_s for worker in self.workers for run in worker.running]
            )
            self.advance(prompts, now_s)
        return self.jobs

    def advance(self, prompts, now_s):
        for worker in self.workers:
            if worker.boundary_s == now_s:
                worker.end_step()
        for tier in self.tiers:
            if tier.spill_end_s == now_s:
                _, source = tier.spills.pop(0)
                tier.spill_end_s = inf
                self.start_device(tier, now_s)
                self.land(source, now_s)
                self.tend(source, now_s)
        for tier in self.tiers:
            self.tend(tier, now_s)
        while prompts and prompts[0].arrival_s == now_s:
            job = Job(prompts[0], self.route(prompts.pop(0), now_s))
            self.jobs.append(job)
            worker = self.workers[job.worker]
            if self.timed:
                if worker.parameters.visibility == "arrival":
                    job.visible = worker.would_read(job.prompt, now_s)
                worker.waiting.append(job)
                worker.wake(now_s)
            else:
                worker.serve_instantly(job, now_s)
        loads = [(w, run) for w in self.workers for run in w.running if run.loaded_s == now_s]
        for worker, run in sorted(loads, key=lambda load: load[1].stamp):
            worker.loaded(run)
            worker.prefilling.append(run)
            worker.wake(now_s)
            worker.tend(now_s)
        for worker in self.workers:
            if worker.boundary_s == now_s:
                worker.boundary(now_s)
