"""The clock: at each instant, ask everything whether it has something to do."""

from math import inf

from tests.reference import policies
from tests.reference.tier import Tier
from tests.reference.worker import Job, Worker


class Fleet:
    def __init__(self, setup):
        self.setup, self.timed = setup, setup.step_time is not None
        self.order = 0
        self.policy, self.ranks = (
            setup.eviction and getattr(policies, setup.eviction.__name__, setup.eviction)(),
            {},
        )
        self.next_turns, self.turns_due = {}, []
        self.levels = []
        for spec in reversed(setup.tiers):
            self.levels.insert(0, [
                Tier(spec, setup.page_tokens, self.tier_of(0, first), self)
                for first in range(0, setup.workers, spec.shared_by)
            ])  # fmt: skip
        self.tiers = [tier for level in reversed(self.levels) for tier in level]
        for vram in self.levels[0]:
            vram.usual_limit = 0 if setup.write_policy == "second_use" else inf
        ledgers = {tier: {} for tier in self.levels[-1]}
        self.workers = []
        for number in range(setup.workers):
            tiers = [self.tier_of(level, number) for level in range(len(self.levels))]
            self.workers.append(Worker(self, tiers, ledgers[tiers[-1]]))
        self.route = getattr(policies.Routers(self), setup.router.name)
        self.jobs = []

    def tier_of(self, level, worker):
        if not self.levels:
            return None
        return self.levels[level][worker // self.levels[level][0].spec.shared_by]

    def stamp(self, now_s):
        self.order += 1
        return self.order, now_s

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
        prompts, latest = list(prompts), {}
        for prompt in prompts[:] if self.setup.closed_loop else ():
            if before := prompt.session and latest.get((prompt.workspace, prompt.session)):
                self.next_turns[before.row] = prompt
                prompts.remove(prompt)
            latest[prompt.workspace, prompt.session] = prompt
        while prompts or self.turns_due or any(job.finish_s is None for job in self.jobs):
            now_s = min(
                [prompt.arrival_s for prompt in prompts[:1]]
                + [time_s for time_s, _, _ in self.turns_due]
                + [min(tier.due_s(), tier.spill_end_s) for tier in self.tiers]
                + [worker.boundary_s for worker in self.workers]
                + [run.loaded_s for worker in self.workers for run in worker.running]
            )
            self.advance(prompts, now_s)
        return sorted(self.jobs, key=lambda job: (job.arrival_s, job.prompt.row))

    def finished(self, job):
        if turn := self.next_turns.pop(job.prompt.row, None):
            self.turns_due.append((job.finish_s + turn.think_s, turn.row, turn))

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
        arriving = [prompt for prompt in prompts if prompt.arrival_s == now_s]
        del prompts[: len(arriving)]
        arriving += [turn for time_s, _, turn in sorted(self.turns_due) if time_s == now_s]
        self.turns_due = [due for due in self.turns_due if due[0] > now_s]
        for prompt in arriving:
            job = Job(prompt, self.route(prompt, now_s), now_s)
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
