"""Counters and dollars for many calls at once, each at its own model's rates on its own day."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec import structs

from kvsim.audits.replay import columns
from kvsim.logs.call import Log
from kvsim.logs.times import day_of
from kvsim.pricing.price_list import PriceList
from kvsim.pricing.rates import Rates, Usage

type Array = Any


class Bill:
    """`rates` has an array for each counter. Calls that are not `priced` have zeros there."""

    def __init__(self, log: Log, prices: PriceList) -> None:
        self.days = [day_of(call.start_s) for call in log.calls]
        keys: dict[tuple[str | None, int | None, str | None], int] = {}
        groups = np.array(
            [
                keys.setdefault((c.model, day, c.service), len(keys))
                for c, day in zip(log.calls, self.days, strict=True)
            ]
        )
        prompts = np.array([call.prompt_tokens for call in log.calls]) * (log.shows != "totals")
        table = np.zeros((len(groups), 5))
        self.priced: Array = np.zeros(len(groups), bool)
        members = np.split(groups.argsort(kind="stable"), np.bincount(groups).cumsum())
        for key, rows in zip(keys, members, strict=False):
            if tariff := prices.tariff(*key):
                tiers = np.array([structs.astuple(rates) for rates in tariff.rates])
                table[rows] = tiers[np.searchsorted(tariff.starts, prompts[rows])]
                self.priced[rows] = True
        self.rates: Any = Rates(*table.T.copy())

    def input_cost(self, usage: Usage) -> float:
        return float(self.rates.input_cost(usage).sum())

    def miss_usd_per_token(self, usage: Usage) -> Array:
        """What each call paid for a token that it did not read, less the price of a read."""
        extra_usd = self.rates.input_cost(usage) - self.rates.read * usage.prompt / 1e6
        return extra_usd / np.maximum(usage.prompt - usage.read, 1)


def recorded_or(log: Log, simulated: Usage | None) -> Usage:
    """Each call's recorded counters, or the simulated ones where it has none."""
    none = Usage()
    table = (
        np.fromiter(
            chain.from_iterable(structs.astuple(call.usage or none) for call in log.calls), np.int64
        )
        .reshape(-1, 5)
        .T
    )
    if simulated:
        has_usage = np.array([call.usage is not None for call in log.calls])
        table = np.where(has_usage, table, structs.astuple(simulated))
    return columns(*table)


def joined(usages: Sequence[Usage]) -> Usage:
    return columns(*map(np.concatenate, zip(*map(structs.astuple, usages), strict=True)))
