"""Times work on a device, and fits times to costs that add up."""

from collections.abc import Callable
from statistics import median
from time import perf_counter

import numpy as np
import torch
from numpy.typing import ArrayLike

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


def fit_costs(
    amounts: ArrayLike, times_s: ArrayLike, wholes_s: ArrayLike | None = None
) -> list[float]:
    """The cost of a unit of each column, none negative, with the least squared error.

    Each error counts as a share of its time, or of the whole that the time is a part of.
    """
    wholes = np.asarray(times_s if wholes_s is None else wholes_s)
    rows = np.array(amounts, float) / wholes[:, None]
    scale = np.linalg.norm(rows, axis=0)
    costs, kept = np.zeros(len(scale)), scale > 0
    while True:
        costs[:] = 0
        costs[kept] = np.linalg.lstsq(rows[:, kept] / scale[kept], times_s / wholes, None)[0]
        if costs.min() >= 0:
            return list(map(float, costs / np.where(kept, scale, 1)))
        kept[costs.argmin()] = False
