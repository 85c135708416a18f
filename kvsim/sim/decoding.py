"""Many steps at a time, in closed form: a batch's decoding sequences, and the steps' times."""

from bisect import bisect_left, insort
from heapq import heapify, heappop, heappush
from math import sqrt

from kvsim.cache.tier import Tier
from kvsim.sim.jobs import Job


class Decoders:
    """Every step adds one token to every context, so only the count of steps has to change.

    A sequence needs a new page once in `page_tokens` steps, at a phase of its own. Keeping the
    phases sorted gives the batch's growth over any number of steps with one search.
    """

    def __init__(self, vram: Tier) -> None:
        self.count = 0
        self.context_tokens = 0
        self.step = 0  # how many have been taken
        self.finishes: list[tuple[int, int, Job]] = []  # a heap of (last step, order, ...)
        self._vram = vram
        self._page_tokens = vram.page_tokens
        self._phases: list[int] = []

    def add(self, job: Job, steps: int) -> None:
        context_tokens = job.prefill_tokens
        job.context_offset = offset = context_tokens - self.step
        self.count += 1
        self.context_tokens += context_tokens
        insort(self._phases, -offset % self._page_tokens)
        heappush(self.finishes, (self.step + steps, job.lease.stamp[0], job))

    def pop(self) -> tuple[Job, int]:
        """Take out the sequence that ends first, with its context."""
        job = heappop(self.finishes)[2]
        offset = job.context_offset
        context_tokens = offset + self.step
        self.count -= 1
        self.context_tokens -= context_tokens
        self._phases.remove(-offset % self._page_tokens)
        return job, context_tokens

    def remove(self, job: Job) -> int:
        """Take a sequence out before its end, and return its context."""
        self.finishes[:] = [(-1, 0, job) if entry[2] is job else entry for entry in self.finishes]
        heapify(self.finishes)
        return self.pop()[1]

    def advance_to(self, step: int) -> None:
        """Take the steps, and the pages that they need."""
        page, phases, start = self._page_tokens, self._phases, self.step
        self.step = step
        self.context_tokens += (step - start) * self.count
        if pages := (
            self.count * (step // page - start // page)
            + bisect_left(phases, step % page)
            - bisect_left(phases, start % page)
        ):
            self._vram.grow(pages)

    def check_invariants(self) -> None:
        offsets = [job.context_offset for _, _, job in self.finishes]
        assert self.count == len(offsets)
        assert self.context_tokens == sum(offsets) + self.count * self.step
        assert self._phases == sorted(-offset % self._page_tokens for offset in offsets)
        assert all(last >= self.step for last, _, _ in self.finishes)

    def next_pages(self) -> int:
        """What the next step needs."""
        return self._phases.count(self.step % self._page_tokens)

    def steady_steps(self) -> int:
        """The steps until a sequence ends, or until one more would need more than is free."""
        page, free_pages = self._page_tokens, self._vram.free_pages
        steps = self.finishes[0][0] - self.step
        if self.count * (steps // page + 1) <= free_pages:
            return steps
        # In each round of `page` steps, sequences take their pages in order of phase.
        into_round = self.step % page
        taken = bisect_left(self._phases, into_round)
        rounds, rank = divmod(taken + int(free_pages), self.count)
        return min(steps, rounds * page + self._phases[rank] - into_round)


class Stretch:
    """Steps of one batch, each longer than the last by `slope_s`."""

    def __init__(self) -> None:
        self.first = 0  # how many steps the decoders had taken before it
        self.steps = 0
        self.start_s = self.first_step_s = self.slope_s = 0.0

    def end_s(self, steps: int) -> float:
        return self.start_s + steps * (self.first_step_s + self.slope_s * (steps - 1) * 0.5)

    def steps_ended(self, now_s: float) -> int:
        """Solve `end_s(steps) = now_s`, then put right what rounding got wrong."""
        elapsed_s, linear_s = now_s - self.start_s, self.first_step_s - self.slope_s * 0.5
        root = sqrt(linear_s * linear_s + 2.0 * self.slope_s * elapsed_s)
        steps = int(2.0 * elapsed_s / (linear_s + root) + 1e-3)
        if steps > self.steps:
            return self.steps
        return steps if self.end_s(steps) <= now_s else steps - 1
