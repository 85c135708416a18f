"""Counts down each strand's uses, so that notes on dead strands can be dropped."""

from array import array

from kvsim.prefix.tree import Path


class Uses:
    """This knows the whole trace, so it may save memory and time, but must decide nothing."""

    def __init__(self, left: "array[int]") -> None:
        self.left = left  # by strand: the requests on it that have not ended
        self._dead: list[int] = []

    def end(self, path: Path) -> None:
        left = self.left
        for strand, _, _ in path:
            left[strand] = count = left[strand] - 1
            if not count:
                self._dead.append(strand)

    def take_dead(self) -> list[int]:
        dead, self._dead = self._dead, []
        return dead
