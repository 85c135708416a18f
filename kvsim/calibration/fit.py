"""Fits times to costs that add up."""

import numpy as np
from numpy.typing import ArrayLike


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
