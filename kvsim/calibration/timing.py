"""Times work on a device."""

from collections.abc import Callable
from statistics import median
from time import perf_counter

import torch

from kvsim.store import devices


def time_s(work: Callable[[], object], device: torch.device) -> float:
    devices.wait(device)
    start_s = perf_counter()
    work()
    devices.wait(device)
    return perf_counter() - start_s


def steady_s(work: Callable[[], object], device: torch.device, budget_s: float = 0.5) -> float:
    """The median of as many runs as the budget allows, leaving out the first if there are more."""
    times_s = [time_s(work, device)]
    spent_s = times_s[0]
    while spent_s < budget_s * (4 if len(times_s) < 3 else 1):
        times_s.append(time_s(work, device))
        spent_s += times_s[-1]
    return median(times_s[1:] or times_s)
