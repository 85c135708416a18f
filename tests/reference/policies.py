"""Routers and `likely_reuse`, by asking every worker and keeping a note for every token."""

from collections import Counter
from math import inf, log
from types import SimpleNamespace

from tests.reference.tier import Tier, deadline


class Routers:
    """Each method is the router of its name."""

    def __init__(self, fleet):
        self.fleet, self.spec, setup = fleet, fleet.setup.router, fleet.setup
        self.numbers = range(setup.workers)
        self.fills, self.busy_s = [0.0] * setup.workers, [0.0] * setup.workers
        picture = SimpleNamespace(
            capacity_pages=max(tier.capacity_pages for tier in setup.tiers),
            ttl_s=min(max(tier.ttl_s for tier in setup.tiers), self.spec.ttl_s),
            spill_watermark=1,
        )
        lru = SimpleNamespace(setup=setup, timed=False, policy=None, ranks={})
        self.guesses = [Tier(picture, setup.page_tokens, None, lru) for _ in self.numbers]
        self._sticky = Sticky(setup.workers, self.spec.ttl_s)

    def tokens(self, number, running=True):
        jobs = [job for job in self.fleet.jobs if job.worker == number]
        return sum(job.prompt.size for job in jobs if job.finish_s is None or not running)

    def round_robin(self, prompt, now_s):
        return len(self.fleet.jobs) % len(self.numbers)

    def least_loaded(self, prompt, now_s):
        return min(self.numbers, key=lambda n: (self.tokens(n), self.tokens(n, running=False)))

    def sticky(self, prompt, now_s):
        session = prompt.session and (prompt.workspace, prompt.session)
        return self._sticky.route(prompt.names[: prompt.size], prompt.size, session, now_s)

    def cache_aware(self, prompt, now_s, reads=None):
        reads = reads or [worker.would_read(prompt, now_s) for worker in self.fleet.workers]
        charges = [self.tokens(n) * self.spec.load_weight + self.fills[n] for n in self.numbers]
        number = min(self.numbers, key=lambda n: (charges[n] - reads[n], charges[n]))
        self.fills[number] += (prompt.size - reads[number]) * 0.02
        return number

    def approximate(self, prompt, now_s):
        for guess in self.guesses:
            guess.expire(now_s)
        number = self.cache_aware(prompt, now_s, [g.depth(prompt.names) for g in self.guesses])
        self.guesses[number].use(prompt.names, prompt.size, (len(self.fleet.jobs), now_s), inf)
        self.guesses[number].trim()
        return number

    def soonest(self, prompt, now_s):
        choices = []
        for number, (worker, busy_s) in enumerate(
            zip(self.fleet.workers, self.busy_s, strict=True)
        ):
            read, charge = worker.would_read(prompt, now_s), 5e-7 * self.tokens(number)
            own_s = (prompt.size - read) * 1e-5
            if self.fleet.timed:
                own_s = worker.prefill_s(read, prompt.size)
            total = charge + 4 * own_s + max(0, busy_s - now_s)
            choices.append((total, charge, busy_s, number, own_s))
        _, _, busy_s, number, own_s = min(choices)
        self.busy_s[number] = max(busy_s, now_s) + own_s
        return number


class Sticky:
    def __init__(self, workers, ttl_s):
        self.ttl_s, self.sent, self.turn, self.starts = ttl_s, [0] * workers, -1, 0
        self.latest, self.forks = {}, {}  # by a session or a prefix's name

    def route(self, names, size, session, now_s):
        """`names` are those of the prompt's whole blocks, or of its tokens."""
        last = self.latest.get(session) if session else self.follows(names, size)
        if last and now_s < deadline(last.time_s, self.ttl_s):
            worker = last.worker
        else:
            turns = [(self.turn + step) % len(self.sent) for step in range(1, len(self.sent) + 1)]
            share = sum(self.sent) / len(self.sent)
            worker = self.turn = next(number for number in turns if self.sent[number] <= share)
        self.sent[worker] += size
        visit = SimpleNamespace(worker=worker, time_s=now_s, names=names, size=size)
        self.latest |= dict.fromkeys([session] if session else names, visit)
        return worker

    def follows(self, names, size):
        shared = [name for name in names if name in self.latest]
        if not shared:
            self.starts += 1
            return None
        last = self.latest[shared[-1]]
        branches, first_start = self.forks.get(shared[-1], (0, self.starts))
        one_workers_share = max(1, self.starts - first_start) / len(self.sent)
        common = branches >= 4 and branches > one_workers_share / 4
        if common or not (last.names == shared and last.size < size):
            self.forks[shared[-1]] = (branches + 1, first_start)
            self.starts += 1
        return None if common else last


class LikelyReuse:
    def __init__(self):
        self.sent, self.continued, self.open, self.waits_s = Counter(), Counter(), [], []

    def rank(self, prompt, now_s):
        names, turn, known = prompt.names[: prompt.size], 0, 0
        for earlier in sorted(self.open, key=lambda earlier: earlier[1]):
            if earlier[0] in names:
                self.open.remove(earlier)
                _, known, then_s, turn, kind = earlier
                self.continued[kind] += 1
                self.waits_s.append(now_s - then_s)
        sizes = (prompt.size - known).bit_length() // 2, prompt.output_tokens.bit_length() // 3
        self.sent[kind := (min(turn, 3), *sizes)] += 1
        self.open.append((names[-1], prompt.size, now_s, turn + 1, kind))
        chance = (self.continued[kind] + 1) / (self.sent[kind] + 3)
        return now_s + 2 * sum(self.waits_s) / (len(self.waits_s) or 1) * log(chance)
