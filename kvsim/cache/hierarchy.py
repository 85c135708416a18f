"""A worker's tiers, fastest first, looked up as one cache."""

from collections.abc import Sequence

from kvsim.cache.moves import Read, Stamp
from kvsim.cache.tier import Tier
from kvsim.prefix.tree import Path
from kvsim.request import SHORT_TTL_S, Mark


class Hierarchy:
    """The first tier is GPU memory. A lower one may belong to several workers' caches."""

    def __init__(self, tiers: Sequence[Tier]) -> None:
        self.tiers = tiers
        self.vram = tiers[0]
        self.lower = tiers[1:]
        self._longest_ttl_s = max(tier.ttl_s for tier in tiers)

    def depth(self, path: Path) -> int:
        """How many leading tokens of `path` some tier holds."""
        depth = self.vram.depth(path)
        for tier in self.lower:
            if (held := tier.depth(path)) > depth:
                depth = held
        return depth

    def loads(self, path: Path, start: int, depth: int) -> tuple[list[Read], list[Mark]]:
        """Where the tokens from `start` to `depth` lie below VRAM, and the TTLs that they have."""
        loads: list[Read] = []
        marks: list[Mark] = []
        for level, tier in enumerate(self.lower, 1):
            if start < (end := min(tier.depth(path), depth)):
                loads.append(Read(level, start, end))
                marks += tier.marks(path, end)
                start = end
        return loads, marks

    def renew_copies(self, path: Path, depth: int, stamp: Stamp) -> None:
        """Renew what the lower tiers hold of the first `depth` tokens."""
        for tier in self.lower:
            if held := min(tier.depth(path), depth):
                tier.use(path, held, stamp)

    def lifetime_s(self, ttl_s: float) -> float:
        """How long an idle block under a breakpoint TTL stays in some tier, given room."""
        return min(ttl_s, self._longest_ttl_s if ttl_s > SHORT_TTL_S else self.vram.ttl_s)
