"""The decoding sequences of a batch, advanced many steps at a time."""

from bisect import bisect_left, insort
from heapq import heapify, heappop, heappush

from kvsim.cache.tier import Tier
from kvsim.sim.job import Job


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
