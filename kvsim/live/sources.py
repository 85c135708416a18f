"""Where a live replay's KV comes from. A page's content follows from its name."""

from collections.abc import Sequence
from typing import Protocol

import torch
from xxhash import xxh3_64_intdigest

from kvsim.cache.moves import Lease
from kvsim.prefix.tree import Path
from kvsim.store import devices
from kvsim.store.pool import Pool
from kvsim.store.shelf import Page, Shelf


class Source(Protocol):
    def write(self, shelf: Shelf, path: Path, depth: int, lease: Lease | None) -> float | None:
        """Compute the pages of a prefix that the shelf lacks.

        Given a `lease`, a model runs its whole prefill and returns the seconds that it took.
        """

    def matches(self, page: Page, slot: int) -> bool:
        """Whether a slot has every bit of what was written for a page."""


def page_number(page: Page) -> int:
    return xxh3_64_intdigest(b"%d %d" % page) >> 1


class Noise:
    """Random bits, different for every page."""

    def __init__(self, pool: Pool) -> None:
        self._words = pool.rows.view(torch.int64)
        random = torch.Generator().manual_seed(0)
        noise = torch.randint(-(2**63), 2**63 - 1, self._words.shape[1:], generator=random)
        self._noise = noise.to(pool.device)
        self._difference = torch.empty_like(self._noise)

    def write(self, shelf: Shelf, path: Path, depth: int, lease: Lease | None) -> None:
        pages = shelf.missing(path, depth)
        self.fill(pages, shelf.add(pages))

    def fill(self, pages: Sequence[Page], slots: Sequence[int]) -> None:
        for page, slot in zip(pages, slots, strict=True):
            torch.bitwise_xor(self._noise, page_number(page), out=self._words[slot])
        devices.wait(self._words.device)

    def matches(self, page: Page, slot: int) -> bool:
        low, high = torch.bitwise_xor(
            self._words[slot], self._noise, out=self._difference
        ).aminmax()
        return low.item() == high.item() == page_number(page)
