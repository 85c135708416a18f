"""What carries bytes between two places: a disk, PCIe or a network."""

from collections import deque
from math import inf

from kvsim.sim.setup import TierSpec


def transfer_s(size_bytes: int, source: TierSpec, target: TierSpec) -> float:
    return size_bytes / min(source.read_bytes_per_s, target.write_bytes_per_s)


def move_s(size_bytes: int, source: TierSpec, target: TierSpec) -> float:
    """From start to arrival, on an idle link."""
    return source.latency_s + target.latency_s + transfer_s(size_bytes, source, target)


class Link[Cargo]:
    """Serves one transfer at a time. Loads go in order of arrival, and suspend any spill."""

    def __init__(self) -> None:
        self.spill_end_s = inf  # of the first that is queued
        self._loads_end_s = 0.0
        self._spills: deque[tuple[float, Cargo]] = deque()

    def wait_s(self, now_s: float) -> float:
        return max(self._loads_end_s - now_s, 0.0)

    def load(self, duration_s: float, now_s: float) -> float:
        """Queue a load, and return when it ends."""
        self._loads_end_s = max(self._loads_end_s, now_s) + duration_s
        self.spill_end_s += duration_s
        return self._loads_end_s

    def spill(self, duration_s: float, now_s: float, cargo: Cargo) -> None:
        if not self._spills:
            self.spill_end_s = max(self._loads_end_s, now_s) + duration_s
        self._spills.append((duration_s, cargo))

    def end_spill(self) -> Cargo:
        """Call it at `spill_end_s`."""
        _, cargo = self._spills.popleft()
        next_s = self._spills[0][0] if self._spills else inf
        self.spill_end_s = max(self._loads_end_s, self.spill_end_s) + next_s
        return cargo
