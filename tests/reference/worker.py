"""A worker that schedules every step afresh."""

from collections import Counter
from dataclasses import dataclass, field
from math import ceil, inf

from tests.reference import rules
from tests.reference.tier import SHORT_TTL_S


@dataclass(eq=False)
class Job:
    prompt: object
    worker: int
    arrival_s: float
    read_by_tier: list = None
    written: Counter = None
    first_token_s: float = None
    finish_s: float = None
    generated: int = 0
    visible: float = inf
    preemptions: int = 0
    parked: list = field(default_factory=list)


@dataclass(eq=False)
class Run:
    job: Job
    stamp: tuple
    marks: list
    read: int
    read_ttls: list
    size: int  # the tokens that it has memory for
    pinned: int = 0
    computed: int = 0
    loaded_s: float = inf
    published: bool = False


class Worker:
    def __init__(self, fleet, tiers, entries):
        self.fleet, self.tiers, self.entries = fleet, tiers, entries
        self.setup, self.vram = fleet.setup, tiers[0]
        self.parameters = fleet.setup.book[None].parameters
        self.waiting, self.running, self.prefilling, self.decoding, self.ending = [], [], [], [], []
        self.boundary_s = inf

    def pages(self, tokens):
        return ceil(tokens / self.setup.page_tokens)

    def depth(self, names):
        return max(tier.depth(names) for tier in self.tiers)

    def stored(self, prompt):
        return max([end for end, _ in rules.breakpoints(self.parameters, prompt)], default=0)

    # The cache

    def would_read(self, prompt, now_s, limit=inf):
        depth = min(self.depth(prompt.names), limit)
        return rules.read(self.parameters, prompt, depth, self.entries, now_s)

    def admit(self, job, now_s):
        prompt, names = job.prompt, job.prompt.names
        marks, stored = rules.breakpoints(self.parameters, prompt), self.stored(prompt)
        read = self.would_read(prompt, now_s, inf if job.preemptions else job.visible)
        held = self.vram.depth(names)
        if (
            self.fleet.timed
            and self.setup.loads_if_sooner
            and self.sooner(prompt, held, read, now_s)
        ):
            read = self.would_read(prompt, now_s, held)
        levels = [
            next(level for level, tier in enumerate(self.tiers) if name in tier.tokens)
            for name in names[:read]
        ]
        ttls = [self.tiers[level].tokens[names[i]].ttl_s for i, level in enumerate(levels)]
        run = Run(job, self.fleet.stamp(now_s), marks, read, ttls, prompt.size + job.generated)
        if self.fleet.policy:
            self.fleet.ranks[run.stamp[0]] = self.fleet.policy.rank(prompt, now_s)
        if read and self.setup.write_policy == "second_use":
            self.vram.limits[run.stamp[0]] = read
        if job.read_by_tier is None:
            job.read_by_tier = [levels.count(level) for level in range(len(self.tiers))]
            job.written = Counter(
                max(ttl_s for end, ttl_s in marks if end > index)
                for index in range(read, stored)
                if self.parameters.counts_writes
            )
        for end in {read, *(end for end, _ in marks if end < read)} - {0}:
            if rules.is_alive(self.entries, names[end - 1], now_s):
                self.entries[names[end - 1]] = (now_s, self.entries[names[end - 1]][1])
        for tier in self.tiers[1:]:
            tier.use(names, min(stored, tier.depth(names)), run.stamp)
        self.vram.reserve(self.pages(run.size))
        self.pin(run, min(stored, self.vram.depth(names)))
        run.computed = min(max(read, self.vram.depth(job.parked)), run.size - 1)
        loads_s = []
        for level in sorted(set(levels) - {0}):
            first_tokens = levels[:: self.setup.page_tokens]
            loads_s.append(self.fleet.load(self.tiers[level], first_tokens.count(level), now_s))
        run.loaded_s = max(loads_s, default=inf)
        if loads_s and self.fleet.timed and self.setup.overlaps_loads:
            cached = max(read, self.vram.depth(job.parked))
            run.loaded_s = max(now_s, run.loaded_s - self.prefill_s(cached, run.size))
        return run

    def prefill_s(self, cached, size):
        return self.setup.step_time.prefill_s(cached, size, self.setup.max_batch_tokens)

    def sooner(self, prompt, held, read, now_s):
        """Whether computing what VRAM lacks of a hit would end before loading it."""
        names = prompt.names[held:read]
        sources = Counter(next(t for t in self.tiers if name in t.tokens) for name in names)
        loads_s = [
            max(tier.loads_end_s - now_s, 0)
            + tier.spec.latency_s
            + tokens * self.setup.page_bytes // self.setup.page_tokens / tier.spec.read_bytes_per_s
            for tier, tokens in sources.items()
        ]
        times_s = (max(loads_s, default=-inf), self.prefill_s(read, prompt.size))
        loaded_s = max(times_s) if self.setup.overlaps_loads else sum(times_s)
        return names and self.prefill_s(held, prompt.size) < loaded_s

    def pin(self, run, depth):
        for name in run.job.prompt.names[run.pinned : depth]:
            self.vram.tokens[name].pins += 1
        if depth > run.pinned:
            self.vram.reserve(self.pages(run.pinned) - self.pages(depth))
            run.pinned = depth

    def loaded(self, run):
        for index, ttl_s in enumerate(run.read_ttls):
            self.vram.use(run.job.prompt.names, index + 1, run.stamp, ttl_s)
        self.pin(run, run.read)
        run.loaded_s = inf

    def store(self, run, marks):
        names, now_s = run.job.prompt.names, run.stamp[1]
        depth = max([end for end, _ in marks], default=0)
        group = [worker for worker in self.fleet.workers if worker.entries is self.entries]
        for name in names[max(worker.depth(names) for worker in group) : depth]:
            self.entries.pop(name, None)
        for end, ttl_s in marks:
            if end > run.read:
                self.vram.use(names, end, run.stamp, ttl_s)
                tiers = self.tiers if ttl_s > SHORT_TTL_S else self.tiers[:1]
                life = (now_s, min(ttl_s, max(tier.spec.ttl_s for tier in tiers)))
                if rules.is_alive(self.entries, names[end - 1], now_s):
                    life = tuple(map(max, life, self.entries[names[end - 1]]))
                self.entries[names[end - 1]] = life
        self.vram.use(names, depth, run.stamp)
        self.pin(run, depth)
        run.published = True

    def release(self, run):
        for name in run.job.prompt.names[: run.pinned]:
            self.vram.tokens[name].pins -= 1
        self.vram.reserve(self.pages(run.pinned) - self.pages(run.size))

    def finish(self, run, now_s):
        if end := rules.with_reply(self.parameters, run.job.prompt):
            self.store(run, [(end, run.marks[-1][1] if run.marks else inf)])
            if not self.setup.offloads_replies:
                limit = min(self.vram.usual_limit, self.stored(run.job.prompt))
                self.vram.limits.setdefault(run.stamp[0], limit)
        self.release(run)
        run.job.finish_s = now_s
        self.fleet.finished(run.job)

    def tend(self, now_s):
        for tier in self.tiers[:-1] or self.tiers:
            self.fleet.tend(tier, now_s)

    def serve_instantly(self, job, now_s):
        run = self.admit(job, now_s)
        if run.loaded_s < inf:
            self.loaded(run)
        self.store(run, run.marks)
        self.finish(run, now_s)
        job.first_token_s = now_s
        self.tend(now_s)

    # The engine

    def wake(self, now_s):
        if self.boundary_s == inf:
            self.boundary_s = now_s

    def growth(self):
        return sum(run.size % self.setup.page_tokens == 0 for run in self.decoding)

    def end_step(self):
        self.vram.reserved += self.growth()
        self.vram.trim()
        for run in self.decoding:
            run.size = run.computed = run.size + 1
            run.job.generated += 1

    def boundary(self, now_s):
        for run in [run for run in self.running if run in self.decoding]:
            self.finish_if_done(run, now_s)
        for run in self.ending:
            if not run.published:
                self.store(run, run.marks)
            if run.job.first_token_s is None:
                run.job.first_token_s = now_s
            run.job.generated += 1
            self.decoding.append(run)
            self.finish_if_done(run, now_s)
        self.ending = []
        while self.growth() > self.vram.free_pages():
            self.preempt([run for run in self.running if run.loaded_s == inf][-1], now_s)
        self.start_step(now_s)
        self.tend(now_s)

    def finish_if_done(self, run, now_s):
        if run.job.generated >= run.job.prompt.output_tokens:
            self.running.remove(run)
            self.decoding.remove(run)
            self.finish(run, now_s)

    def preempt(self, run, now_s):
        self.running.remove(run)
        (self.decoding if run in self.decoding else self.prefilling).remove(run)
        job, stamp = run.job, self.fleet.stamp(now_s)
        whole = run.computed // self.setup.page_tokens * self.setup.page_tokens
        job.parked = job.prompt.names[: run.pinned]
        job.parked += [f"parked {stamp[0]} {index}" for index in range(run.pinned, whole)]
        self.vram.use(job.parked, len(job.parked), stamp, SHORT_TTL_S)
        self.release(run)
        job.preemptions += 1
        self.waiting.insert(0, job)

    def admit_next(self, now_s):
        slots = min(self.setup.max_sequences, self.setup.max_batch_tokens)
        if not self.waiting or len(self.running) >= slots:
            return False
        job = self.waiting[0]
        held = (self.vram.tokens.get(name) for name in job.prompt.names[: self.stored(job.prompt)])
        shared = self.vram.pages(token for token in held if token and token.pins)
        needed = self.pages(job.prompt.size + job.generated) - shared
        if needed + self.growth() > self.vram.free_pages():
            return False
        run = self.admit(self.waiting.pop(0), now_s)
        self.vram.trim()
        self.running.append(run)
        if run.loaded_s == inf:
            self.prefilling.append(run)
        return True

    def start_step(self, now_s):
        tokens = sequences = len(self.decoding)
        pairs = 0
        while tokens < self.setup.max_batch_tokens:
            if not self.prefilling:
                if self.admit_next(now_s):
                    continue
                break
            run = self.prefilling[0]
            chunk = min(run.size - run.computed, self.setup.max_batch_tokens - tokens)
            pairs += chunk * (run.computed + chunk / 2)
            run.computed += chunk
            tokens += chunk
            sequences += 1
            if run.computed == run.size:
                self.ending.append(self.prefilling.pop(0))
                if self.parameters.visibility == "scheduled":
                    self.store(run, run.marks)
        context = sum(run.size for run in self.decoding)
        step_s = self.setup.step_time.step_s(tokens, sequences, context, pairs)
        self.boundary_s = now_s + step_s if sequences else inf
