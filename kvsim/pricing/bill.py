"""What many requests cost, each at its own model's rates, on its own day and service tier."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from msgspec import structs
lazy import numpy as np

from kvsim.pricing.price_list import Tariff
from kvsim.pricing.rates import Rates, Usage

type Array = Any
type Terms = tuple[str | None, int | None, str | None]
"""A request's model, its day from 1970 or None for today, and its service tier."""


def rows_by[Key](keys: Iterable[Key], first: int = 0) -> dict[Key, list[int]]:
    rows = defaultdict(list)
    for row, key in enumerate(keys, first):
        rows[key].append(row)
    return rows


class Bill:
    """`groups` has each set of rates with the rows that it prices. Other rows have no price."""

    def __init__(
        self,
        rows: Mapping[Terms, Sequence[int]],
        prompt_tokens: Sequence[int],
        tariff_of: Callable[[str | None, int | None, str | None], Tariff | None],
    ) -> None:
        self.groups: list[tuple[Rates, Sequence[int]]] = []
        self.unpriced_models: set[str | None] = set()
        self._size = len(prompt_tokens)
        for terms, some in rows.items():
            if not (tariff := tariff_of(*terms)):
                self.unpriced_models.add(terms[0])
                continue
            by_length: dict[int, Any] = {0: some}
            if tariff.starts:
                by_length = defaultdict(list)
                for row in some:
                    by_length[bisect_left(tariff.starts, prompt_tokens[row])].append(row)
            self.groups += [(tariff.rates[index], part) for index, part in by_length.items()]

    @cached_property
    def rates(self) -> Any:
        """`Rates` of arrays, with zeros where a row is not `priced`."""
        table = np.zeros((self._size, 5))
        for rates, rows in self.groups:
            table[list(rows)] = structs.astuple(rates)
        return Rates(*table.T.copy())

    @cached_property
    def priced(self) -> Array:
        priced = np.zeros(self._size, bool)
        priced[[*rows for _, rows in self.groups]] = True
        return priced

    def input_cost(self, usage: Usage) -> float:
        """Of counters that are arrays."""
        return float(self.rates.input_cost(usage).sum())

    def miss_usd_per_token(self, usage: Usage) -> Array:
        """What each request paid for a token that it did not read, less the price of a read."""
        extra_usd = self.rates.input_cost(usage) - self.rates.read * usage.prompt / 1e6
        return extra_usd / np.maximum(usage.prompt - usage.read, 1)
