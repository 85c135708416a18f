"""`KVStore`: a tiered KV cache for a real model, on the wall clock."""

import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self, cast

import torch
from torch import Tensor

from kvsim.errors import InputError
from kvsim.prefix.hashing import HashedPrompt, Hasher
from kvsim.store.clock import SteadyClock
from kvsim.store.devices import CPU, choose_device
from kvsim.store.folder import Place, locate
from kvsim.store.layout import KV, Layout, name_digest
from kvsim.store.levels import Size, Span, read_levels, within_disk
from kvsim.store.pool import Pool, Recycler
from kvsim.store.spill_files import SpillFiles
from kvsim.store.storage import Storage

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
        self._levels = levels = read_levels(layout, tiers)
        self.layout = layout
        self.device = choose_device(device)
        self._clock = SteadyClock(clock)
        self._hasher = Hasher(layout.page_tokens)
        self._lock = threading.Lock()
        self._read_tokens = Counter[str]()
        self._missed_tokens = 0
        self._results = Recycler(layout, self.device)
        self._pools = [
            Pool(layout, int(level.capacity_pages), CPU if number else self.device, self.device)
            for number, level in enumerate(levels)
            if level.name != "ssd"
        ]
        self._files = None
        if ssd is not None:
            self._files = SpillFiles(locate(path), layout.identity, layout.page_bytes)
        self._release = weakref.finalize(self, self._files.close if self._files else int)
        self._release.atexit = False
        try:
            if self._files:
                self._expire_others()
                levels[-1] = within_disk(levels[-1], self._files)
            self._storage: Storage | None = Storage(levels, self._pools, self._files, self._clock)
        except BaseException:
            self._release()
            raise
        self._torn = False  # whether a call was cut short, which can leave the storage in any state
        threading.Thread(target=_tend_while_idle, args=[weakref.ref(self)], daemon=True).start()

    def put(self, token_ids: TokenIds, kv: KV, workspace: str = "") -> int:
        """Copy in a prompt's KV, and return the tokens stored: the whole pages that VRAM holds."""
        token_ids = as_list(token_ids)
        parts = self.layout.parts(kv, len(token_ids))
        names = self._name(token_ids, workspace)
        with self._lock:
            return self._change(Storage.put, *names, parts) * self.layout.page_tokens

    def get(self, token_ids: TokenIds, workspace: str = "") -> Hit:
        """The KV of the longest cached prefix, on the store's device."""
        token_ids = as_list(token_ids)
        names = self._name(token_ids, workspace)
        with self._lock:
            match, slots = self._load(names, len(token_ids))
            self._pools[0].gather(slots, kv := self._results.empty(match.tokens))
        return Hit(match.tokens, match.tier, match.tokens_by_tier, kv)

    def load(self, token_ids: TokenIds, workspace: str = "") -> Match:
        """Bring the longest cached prefix into VRAM, as `get` does, but copy nothing out."""
        token_ids = as_list(token_ids)
        names = self._name(token_ids, workspace)
        with self._lock:
            return self._load(names, len(token_ids))[0]

    def flush(self) -> None:
        """Copy everything to the slowest tier now. What is on the SSD survives a crash."""
        with self._lock:
            self._change(Storage.flush)

    def offload(self) -> None:
        """Flush, and keep nothing in the faster tiers."""
        with self._lock:
            self._change(Storage.offload)

    def stats(self) -> dict[str, Any]:
        """Counts since the store was opened, and what each tier holds now."""
        page_bytes = self.layout.page_bytes
        with self._lock:
            self._change(Storage.tend)
            storage = cast(Storage, self._storage)
            shelves = storage.by_name
            return {
                "device": str(self.device),
                "read_tokens_by_tier": {name: self._read_tokens[name] for name in shelves},
                "missed_tokens": self._missed_tokens,
                "held_bytes": {name: len(s.slots) * page_bytes for name, s in shelves.items()},
                "spilled_bytes": {
                    n: storage.spilled_pages[n] * page_bytes for n in list(shelves)[1:]
                },
                "corrupt_blocks": sum(shelf.corrupt_pages for shelf in shelves.values()),
                "path": self._files and str(self._files.path),
                "spill_error": storage.archive and storage.archive.medium.failure,
            }

    def close(self) -> None:
        """Flush to the SSD, for the next process, and free the memory and the files' lock."""
        with self._lock:
            try:
                if self._storage and self._files:
                    self._change(Storage.flush)
            finally:
                self._storage, self._pools = None, []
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

    def _change[T](self, work: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """`work(storage, *arguments, now_s)`, with the lock held.

        Ctrl-C can strike anywhere, so after it only what the files vouch for is kept.
        """
        if (old := self._storage) is None:
            raise InputError("the store is closed; open a new one")
        if self._torn:
            if self._files:
                self._files.slab.settle()
            self._storage = Storage(self._levels, self._pools, self._files, self._clock)
            self._storage.spilled_pages = old.spilled_pages
        self._torn = True
        result = work(self._storage, *arguments, self._clock(), **options)
        self._torn = False
        return result

    def _load(self, names: tuple[bytes, list[bytes]], tokens: int) -> tuple[Match, list[int]]:
        (slots, pages), page = self._change(Storage.get, *names), self.layout.page_tokens
        by_tier = {name: count * page for name, count in pages.items()}
        self._read_tokens.update(by_tier)
        self._missed_tokens += tokens - len(slots) * page
        return Match(len(slots) * page, next(reversed(by_tier), None), by_tier), slots

    def _expire_others(self) -> None:
        if self._files:
            self._files.expire_others(self._clock.read(), self._levels[-1].ttl_s)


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
        with store._lock:
            if store._storage is None:
                return
            # A CUDA call from another thread would break a graph that the program is capturing.
            store._change(Storage.tend, top=int(store._pools[0].staged))
        store._expire_others()
        del store
