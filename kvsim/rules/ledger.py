"""The entries that breakpoints have written, for rule sets that can hit nothing else."""

from bisect import bisect_right, insort
from collections.abc import Set

from kvsim.prefix.tree import Path
from kvsim.units import deadline


class Ledger:
    """Entries have lives of their own: a hit on a longer prefix does not renew a shorter one."""

    def __init__(self, anywhere: Ledger | None = None) -> None:
        self.anywhere = anywhere  # has every entry that was written in any of a fleet's ledgers
        self._ends: dict[int, list[int]] = {}  # by strand, sorted
        self._lives: dict[tuple[int, int], tuple[float, float]] = {}  # last use and TTL

    def longest(self, path: Path, low: int, high: int, now_s: float) -> int:
        """The end of the longest entry from `low` to `high` tokens that is alive, or 0."""
        for strand, _, stop in reversed(path):
            ends = self._ends.get(strand, ())
            for index in reversed(range(bisect_right(ends, min(stop, high)))):
                if ends[index] < low:
                    return 0
                if now_s < deadline(*self._lives[strand, ends[index]]):
                    return ends[index]
        return 0

    def write(self, path: Path, end: int, now_s: float, ttl_s: float) -> None:
        """Add an entry. One that is alive there already keeps the longer life."""
        if self.anywhere:
            self.anywhere.write(path, end, now_s, ttl_s)
        strand = strand_at(path, end)
        life = self._lives.get((strand, end))
        if life is None:
            insort(self._ends.setdefault(strand, []), end)
        elif now_s < deadline(*life):
            now_s, ttl_s = max(now_s, life[0]), max(ttl_s, life[1])
        self._lives[strand, end] = (now_s, ttl_s)

    def renew(self, path: Path, end: int, now_s: float) -> None:
        """Restart the TTL of the entry at `end`, if there is one and it is alive."""
        key = (strand_at(path, end), end)
        life = self._lives.get(key)
        if life and now_s < deadline(*life):
            self._lives[key] = (now_s, life[1])

    def evict(self, path: Path, resident: int, depth: int) -> None:
        """Drop the entries between `resident` and `depth`, whose blocks have left the cache."""
        for strand, _, stop in path:
            ends = self._ends.get(strand, [])
            lost = slice(bisect_right(ends, resident), bisect_right(ends, min(stop, depth)))
            for end in ends[lost]:
                del self._lives[strand, end]
            del ends[lost]

    def forget(self, strands: Set[int]) -> None:
        for strand in self._ends.keys() & strands:
            for end in self._ends.pop(strand):
                del self._lives[strand, end]


def strand_at(path: Path, end: int) -> int:
    return next(strand for strand, _, stop in path if end <= stop)
