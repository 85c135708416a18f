"""Fits times to costs that add up."""

from collections.abc import Sequence

import numpy as np


def fit_costs(amounts: Sequence[Sequence[float]], times_s: Sequence[float]) -> list[float]:
    """The cost of a unit of each column, none negative, with the least squared relative error."""
    rows = np.array(amounts, float) / np.array(times_s)[:, None]
    scale = np.linalg.norm(rows, axis=0)
    costs, kept = np.zeros(len(scale)), scale > 0
    while True:
        costs[:] = 0
        costs[kept] = np.linalg.lstsq(rows[:, kept] / scale[kept], np.ones(len(rows)), None)[0]
        if costs.min() >= 0:
            return list(map(float, costs / np.where(kept, scale, 1)))
        kept[costs.argmin()] = False
