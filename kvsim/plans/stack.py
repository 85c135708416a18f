"""One worker's LRU stack, which tells how far down each reused token had sunk."""

from collections.abc import Sequence

from kvsim.cache import stairs
from kvsim.prefix.tree import Path

_BITS = 7  # sums are kept of every 128 uses, and of every 128 of those

type Reuse = tuple[int, int]
"""(the use that next needs some pages, how many)."""

type LastUses = dict[int, dict[int, list[tuple[int, int, float]]]]
"""By strand and worker, a staircase of (use, end, time). It makes what is missing."""


class Stack:
    """Each use owns the pages that no later one has touched."""

    def __init__(self, page_tokens: int, worker: int, uses: LastUses) -> None:
        self.pages = 0
        self.reuses: list[Sequence[Reuse]] = []  # by use
        self._page_tokens = page_tokens
        self._owned: list[int] = []
        self._sums, self._sums_of_sums = [0], [0]
        self._worker = worker
        self._uses = uses

    def use(self, path: Path, depth: int, now_s: float) -> list[tuple[int, int, int, float]]:
        """Use a prefix. Return (start, end, pages above its start, time) for its earlier uses."""
        page, number = self._page_tokens, len(self._owned)
        found: list[tuple[int, int, int, float]] = []
        taken: dict[int, int] = {}  # pages, by their owner
        for strand, start, stop in path:
            if start >= depth:
                break
            stop, steps = min(stop, depth), self._uses[strand][self._worker]
            for use, end, time_s in stairs.covering(steps, start, stop) if steps else ():
                if use not in taken:  # or else it goes on from the strand before
                    taken[use], above = 0, self._pages_after(use)
                end = min(end, stop)
                found.append((start, end, above + taken[use], time_s))
                taken[use] += (end - 1) // page - (start - 1) // page
                start = end
            stairs.lift(steps, (number, stop, now_s))
        for use, pages in taken.items():
            self._add(use, -pages)
            self.reuses[use] = (*self.reuses[use], (number, pages))
        self.reuses.append(())
        self._owned.append(0)
        if number >> _BITS == len(self._sums):
            self._sums.append(0)
            self._sums_of_sums += [0] * (number >> 2 * _BITS == len(self._sums_of_sums))
        self._add(number, -(-depth // page))
        return found

    def _add(self, use: int, pages: int) -> None:
        self.pages += pages
        self._owned[use] += pages
        self._sums[use >> _BITS] += pages
        self._sums_of_sums[use >> 2 * _BITS] += pages

    def _pages_after(self, use: int) -> int:
        group, top = (use >> _BITS) + 1, (use >> 2 * _BITS) + 1
        pages = sum(self._owned[use + 1 : group << _BITS])
        if group < len(self._sums):
            pages += sum(self._sums[group : top << _BITS]) + sum(self._sums_of_sums[top:])
        return pages
