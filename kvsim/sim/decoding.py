"""The decoding sequences of a batch, advanced many steps at a time."""

from bisect import bisect_left, insort
from heapq import heapify, heappop, heappush

from kvsim.sim.job import Running


class Decoders:
    """Every step adds one token to every context, so only the count of steps has to change.

    A sequence needs a new page once in `page_tokens` steps, at a phase of its own. Keeping the
    phases sorted gives the batch's growth over any number of steps with one search.
    """

    def __init__(self, page_tokens: int) -> None:
        self.count = 0
        self.context_tokens = 0
        self._page_tokens = page_tokens
        self._step = 0
        self._phases: list[int] = []
        self._finishes: list[tuple[int, int, Running]] = []  # a heap of (last step, order, ...)

    def add(self, running: Running, context_tokens: int, steps: int) -> None:
        running.context_offset = context_tokens - self._step
        self.count += 1
        self.context_tokens += context_tokens
        insort(self._phases, (running.context_offset - 1) % self._page_tokens)
        heappush(self._finishes, (self._step + steps, running.lease.stamp[0], running))

    def remove(self, running: Running) -> int:
        """Take a sequence out before its end, and return its context."""
        self._finishes = [entry for entry in self._finishes if entry[2] is not running]
        heapify(self._finishes)
        return self._forget(running)

    def pop_finished(self) -> tuple[Running, int] | None:
        """Take out a sequence that has ended, with its context."""
        if self._finishes and self._finishes[0][0] == self._step:
            running = heappop(self._finishes)[2]
            return running, self._forget(running)
        return None

    def advance(self, steps: int) -> int:
        """Take the steps, and return the pages that they needed."""
        pages = self.growth_pages(steps)
        self._step += steps
        self.context_tokens += steps * self.count
        return pages

    def growth_pages(self, steps: int) -> int:
        page, phases = self._page_tokens, self._phases
        start, end = self._step, self._step + steps
        return (
            self.count * (end // page - start // page)
            + bisect_left(phases, page - start % page)
            - bisect_left(phases, page - end % page)
        )

    def steady_steps(self, free_pages: float) -> int:
        """The steps until a sequence ends, or until one more would need over `free_pages`."""
        page, phases = self._page_tokens, self._phases
        steps = self._finishes[0][0] - self._step
        if self.count * (steps // page + 1) <= free_pages:
            return steps
        # In each round of `page` steps, sequences take their pages in falling order of phase.
        into_round = self._step % page
        taken = self.count - bisect_left(phases, page - into_round)
        rounds, rank = divmod(taken + int(free_pages), self.count)
        return min(steps, (rounds + 1) * page - phases[-1 - rank] - into_round - 1)

    def _forget(self, running: Running) -> int:
        assert running.context_offset is not None
        context_tokens = running.context_offset + self._step
        self.count -= 1
        self.context_tokens -= context_tokens
        self._phases.remove((running.context_offset - 1) % self._page_tokens)
        return context_tokens
