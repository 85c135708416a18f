"""`KVStore`: a tiered KV cache for a real model, on the wall clock."""

import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from kvsim.errors import InputError
from kvsim.prefix.hashing import HashedPrompt, Hasher
from kvsim.store.devices import choose_device
from kvsim.store.folder import Place, locate
from kvsim.store.layout import KV, Layout, name_digest
from kvsim.store.levels import Size, Span, read_levels
from kvsim.store.recycler import Recycler
from kvsim.store.stack import Stack

type TokenIds = Sequence[int] | Tensor

_IDLE_CHECK_S = 0.5


@dataclass(frozen=True, slots=True)
class Match:
    """The longest cached prefix. `tier` is the slowest that it needed, or None for a miss."""

    tokens: int
    tier: str | None
    tokens_by_tier: dict[str, int]


@dataclass(frozen=True, slots=True)
class Hit(Match):
    """`kv` is the caller's own copy: [layers, 2, kv_heads, tokens, head_dim]."""

    kv: Tensor


class KVStore:
    """KV under token ids, in VRAM, then optional host memory, then SSD files under `path`.

    Sizes are bytes, or text such as "8GiB" or "100k tokens"; None leaves a lower tier out.
    TTLs are seconds, or text such as "5m" or "never", and count from a page's last use.
    Any thread may call any method; calls take turns.
    """

    def __init__(
        self,
        layout: Layout,
        *,
        vram: Size = "1GB",
        host: Size | None = None,
        ssd: Size | None = "20GB",
        vram_ttl: Span = "5m",
        host_ttl: Span = "1h",
        ssd_ttl: Span = "1h",
        path: Place = None,
        device: str | torch.device | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        tiers = {"vram": (vram, vram_ttl), "host": (host, host_ttl), "ssd": (ssd, ssd_ttl)}
        levels = read_levels(layout, tiers)
        self.layout = layout
        self.device = choose_device(device)
        self._clock = clock
        self._now_s = clock()
        self._hasher = Hasher(layout.page_tokens)
        self._lock = threading.Lock()
        self._read_tokens = Counter[str]()
        self._missed_tokens = 0
        self._results = Recycler(layout, self.device)
        self._stack: Stack | None = Stack(layout, levels, self.device, locate(path), self._now_s)
        self._release = weakref.finalize(self, self._stack.close)
        self._release.atexit = False
        threading.Thread(target=_tend_while_idle, args=[weakref.ref(self)], daemon=True).start()

    def put(self, token_ids: TokenIds, kv: KV, workspace: str = "") -> int:
        """Copy in a prompt's KV, and return the tokens stored: the whole pages that VRAM holds."""
        token_ids = as_list(token_ids)
        parts = self.layout.parts(kv, len(token_ids))
        names = self._name(token_ids, workspace)
        with self._turn() as (stack, now_s):
            return stack.put(*names, parts, now_s) * self.layout.page_tokens

    def get(self, token_ids: TokenIds, workspace: str = "") -> Hit:
        """The KV of the longest cached prefix, on the store's device."""
        with self._loaded(token_ids, workspace) as (match, stack, slots):
            kv = self._results.empty(match.tokens)
            stack.pool.gather(slots, kv)
        return Hit(match.tokens, match.tier, match.tokens_by_tier, kv)

    def load(self, token_ids: TokenIds, workspace: str = "") -> Match:
        """Bring the longest cached prefix into VRAM, as `get` does, but copy nothing out."""
        with self._loaded(token_ids, workspace) as (match, _, _):
            return match

    def flush(self) -> None:
        """Copy everything to the slowest tier now. What is on the SSD survives a crash."""
        with self._turn() as (stack, now_s):
            stack.flush(now_s)

    def offload(self) -> None:
        """Flush, and keep nothing in the faster tiers."""
        with self._turn() as (stack, now_s):
            stack.offload(now_s)

    def stats(self) -> dict[str, Any]:
        """Counts since the store was opened, and what each tier holds now."""
        page_bytes = self.layout.page_bytes
        with self._turn() as (stack, now_s):
            stack.tend(now_s)
            shelves = dict(zip(stack.names, stack.shelves, strict=True))
            return {
                "device": str(self.device),
                "read_tokens_by_tier": {name: self._read_tokens[name] for name in shelves},
                "missed_tokens": self._missed_tokens,
                "held_bytes": {name: len(s.slots) * page_bytes for name, s in shelves.items()},
                "spilled_bytes": {n: stack.spilled_pages[n] * page_bytes for n in stack.names[1:]},
                "corrupt_blocks": sum(shelf.corrupt_pages for shelf in stack.shelves),
                "path": stack.archive and str(stack.archive.path),
                "spill_error": stack.archive and stack.archive.medium.failure,
            }

    def close(self) -> None:
        """Flush to the SSD, for the next process, and free the memory and the files' lock."""
        with self._lock:
            stack, self._stack = self._stack, None
            try:
                if stack and stack.archive:
                    stack.flush(max(self._now_s, self._clock()))
            finally:
                self._release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _name(self, token_ids: list[int], workspace: str) -> tuple[bytes, list[bytes]]:
        """The prompt's scope, and the hash of each whole page."""
        if not isinstance(workspace, str):
            raise InputError(f"workspace must be text, not {workspace!r}")
        prompt = HashedPrompt()
        try:
            self._hasher.append_token_ids(prompt, token_ids)
        except TypeError, OverflowError:
            raise InputError("token_ids must be one prompt's ids, as whole numbers") from None
        return name_digest(workspace), prompt.hashes[: len(token_ids) // self.layout.page_tokens]

    @contextmanager
    def _turn(self) -> Iterator[tuple[Stack, float]]:
        with self._lock:
            if self._stack is None:
                raise InputError("the store is closed; open a new one")
            self._now_s = max(self._now_s, self._clock())
            yield self._stack, self._now_s

    @contextmanager
    def _loaded(
        self, token_ids: TokenIds, workspace: str
    ) -> Iterator[tuple[Match, Stack, list[int]]]:
        token_ids = as_list(token_ids)
        names, page = self._name(token_ids, workspace), self.layout.page_tokens
        with self._turn() as (stack, now_s):
            slots, pages = stack.load(*names, now_s)
            by_tier = {name: count * page for name, count in pages.items()}
            self._read_tokens.update(by_tier)
            self._missed_tokens += len(token_ids) - len(slots) * page
            yield Match(len(slots) * page, next(reversed(by_tier), None), by_tier), stack, slots


def as_list(token_ids: TokenIds) -> list[int]:
    """One prompt's ids, from a list, an array, or a batch of one."""
    ids: list[Any] = token_ids.tolist() if hasattr(token_ids, "tolist") else list(token_ids)
    return ids[0] if len(ids) == 1 and isinstance(ids[0], list) else ids


def _tend_while_idle(reference: weakref.ref[KVStore]) -> None:
    """Polls, since an injected clock may jump. Ends when the store is closed or forgotten."""
    while True:
        time.sleep(_IDLE_CHECK_S)
        if (store := reference()) is None:
            return
        try:
            with store._turn() as (stack, now_s):
                stack.tend(now_s)
        except InputError:
            return
        del store, stack
