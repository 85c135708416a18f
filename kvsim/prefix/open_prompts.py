"""Which earlier prompts a prompt continues."""

from bisect import bisect_right, insort
from collections.abc import Iterable
from operator import itemgetter

from kvsim.prefix.tree import Path, forget

_END = itemgetter(0)


class OpenPrompts[Note]:
    """The prompts that none has continued yet, each with its end and a note."""

    def __init__(self) -> None:
        self._tips: dict[int, list[tuple[int, Note]]] = {}  # by strand, sorted

    def take(self, path: Path, depth: int) -> list[tuple[int, Note]]:
        """Remove and return those that are a prefix of this one, shortest first."""
        taken = []
        for strand, _, end in path:
            if tips := self._tips.get(strand):
                reached = bisect_right(tips, min(end, depth), key=_END)
                taken += tips[:reached]
                del tips[:reached]
        return taken

    def add(self, path: Path, depth: int, note: Note) -> None:
        for strand, start, end in path:
            if start < depth <= end:
                insort(self._tips.setdefault(strand, []), (depth, note), key=_END)

    def forget(self, strands: Iterable[int]) -> None:
        forget(self._tips, strands)
