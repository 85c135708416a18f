"""KV from a real model, for prompts whose token ids are made up from their pages' names."""

from itertools import takewhile
from random import Random
from time import perf_counter
from typing import Any

from xxhash import xxh3_128_digest

from kvsim.cache.moves import Lease
from kvsim.live.sources import page_number
from kvsim.prefix.tree import Path
from kvsim.store import devices
from kvsim.store.hf import extend, kv_of
from kvsim.store.pool import Pool, Recycler
from kvsim.store.shelf import Page, Shelf, pages_of


class ModelKV:
    """Prompts are padded to whole pages, so that a page is the same for all that share it."""

    def __init__(
        self, model: Any, pool: Pool, chunk_tokens: int, digests: dict[Page, set[bytes]]
    ) -> None:
        """Rounding can differ between two prefills of a page, so `digests` keeps every version."""
        self._model = model
        self._pool = pool
        self._chunk_tokens = chunk_tokens
        self._digests = digests
        self._past = Recycler(pool.layout, pool.device)
        self._vocabulary = range(model.get_input_embeddings().num_embeddings)

    def write(self, shelf: Shelf, path: Path, depth: int, lease: Lease | None) -> float | None:
        pool, page_tokens = self._pool, self._pool.layout.page_tokens
        missing = shelf.missing(path, depth)
        if not missing and not lease:
            return None
        pages = pages_of(path, 0, depth, page_tokens)
        held = list(takewhile(shelf.slots.__contains__, pages))
        if lease:
            del held[lease.read_tokens // page_tokens :]
            # Tokens past the last breakpoint are computed too, though never stored.
            end = -(-lease.request.prompt_tokens // page_tokens)
            pages += [(-1, index) for index in range(len(pages), end)]
        ids = [token for page in pages for token in self._token_ids(page)]
        start_s = perf_counter()
        past = self._past.empty(len(held) * page_tokens)
        pool.gather([shelf.slots[page] for page in held], past)
        _, cache = extend(
            self._model, ids or [0], past[:, :, :, : len(ids) - 1], self._chunk_tokens
        )
        devices.wait(pool.device)
        elapsed_s = perf_counter() - start_s
        if missing:
            parts = pool.layout.parts(kv_of(cache), len(ids))
            pool.scatter(parts, [index for _, index in missing], slots := shelf.add(missing))
            for page, slot in zip(missing, slots, strict=True):
                self._digests.setdefault(page, set()).add(self._digest(slot))
        return elapsed_s

    def matches(self, page: Page, slot: int) -> bool:
        return self._digest(slot) in self._digests[page]

    def _token_ids(self, page: Page) -> list[int]:
        return Random(page_number(page)).choices(self._vocabulary, k=self._pool.layout.page_tokens)

    def _digest(self, slot: int) -> bytes:
        return xxh3_128_digest(self._pool.readable([slot])[0][: self._pool.layout.page_bytes])
