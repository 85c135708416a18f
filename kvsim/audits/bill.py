"""Counters and dollars for many calls at once, each at its own model's rates on its own day."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import structs

from kvsim.audits.replay import columns
from kvsim.logs.call import Log
from kvsim.pricing.price_list import PriceList
from kvsim.pricing.rates import Rates, Usage

Array = Any


class Bill:
    """`rates` has an array for each counter. Calls that are not `priced` have zeros there."""

    def __init__(self, log: Log, prices: PriceList) -> None:
        self.days = [int(c.start_s // 86400) if c.start_s > 1e9 else None for c in log.calls]
        numbers: dict[Rates | None, int] = {None: 0}
        chosen = []
        for call, day in zip(log.calls, self.days, strict=True):
            tariff = prices.tariff(call.model, day)
            tokens = 0 if log.shows == "totals" else call.prompt_tokens
            rates = tariff.for_prompt(tokens) if tariff else None
            chosen.append(numbers.setdefault(rates, len(numbers)))
        table = np.array([structs.astuple(rates or Rates.usual(0)) for rates in numbers])
        self.rates: Any = Rates(*table[chosen].T)
        self.priced: Array = np.array(chosen) > 0

    def input_cost(self, usage: Usage) -> float:
        return float(self.rates.input_cost(usage).sum())


def recorded_or(log: Log, simulated: Usage | None) -> Usage:
    """Each call's recorded counters, or the simulated ones where it has none."""
    table = np.array([structs.astuple(call.usage or Usage()) for call in log.calls]).T
    if simulated:
        has_usage = np.array([call.usage is not None for call in log.calls])
        table = np.where(has_usage, table, structs.astuple(simulated))
    return columns(*table)


def joined(usages: Sequence[Usage]) -> Usage:
    return columns(*map(np.concatenate, zip(*map(structs.astuple, usages), strict=True)))
