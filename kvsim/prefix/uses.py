"""Counts down each strand's uses, so that notes on dead strands can be dropped."""

from array import array
from collections.abc import Iterable

from kvsim.prefix.tree import Path


class Uses:
    """This knows the whole trace, so it may save memory and time, but must decide nothing."""

    def __init__(self, left: array[int]) -> None:
        self.left = left  # by strand: the requests on it that have not ended

    def end(self, paths: Iterable[Path]) -> list[int]:
        """Return the strands that have no use left."""
        left, dead = self.left, []
        for path in paths:
            for strand, _, _ in path:
                left[strand] = count = left[strand] - 1
                if not count:
                    dead.append(strand)
        return dead
