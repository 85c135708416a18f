"""Spill files: a layout's, which last until they expire, and those of one replay or measurement."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from math import inf
from pathlib import Path

from kvsim.errors import InputError
from kvsim.store.folder import Folder, check_local
from kvsim.store.index import INDEX_NAME, Index
from kvsim.store.pool import Pool
from kvsim.store.slab import SLAB_NAME, Slab

_USUAL_TTL_S = 3600.0


class SpillFiles:
    """They stay locked until closed. The parent's lock is held while a folder is taken."""

    def __init__(self, parent: Path, identity: bytes, page_bytes: int) -> None:
        self.path = parent / f"kv-{identity.hex()}"
        self._identity = identity
        self._page_bytes = page_bytes
        self._open = ExitStack()
        self._folder: Folder | None = None
        self._quiet: dict[Path, tuple[int, float]] = {}  # when an index changed, and is next due
        check_local(parent)
        self.open()

    def open(self) -> None:
        with ExitStack() as files:
            if not (self._folder and self._folder.exists()):
                with closing(Folder(self.path.parent, wait=True)):
                    self._folder = files.enter_context(closing(Folder(self.path)))
            try:
                slab = files.enter_context(closing(Slab(self._folder, self._page_bytes)))
                index = files.enter_context(closing(Index(self._folder, self._identity)))
            except OSError as error:
                raise InputError(f"{self.path}: {error.strerror}; choose another path") from None
            self._open.push(files.pop_all())
        self.slab, self.index = slab, index

    def exist(self) -> bool:
        return all(os.fstat(file).st_nlink for file in (self.slab.file, self.index.file))

    def close(self) -> None:
        self._open.close()

    def expire_others(self, now_s: float, ttl_s: float) -> None:
        """Free other layouts' expired pages. `ttl_s` is for files that do not say theirs."""
        for slab in self.path.parent.glob(f"kv-{'[0-9a-f]' * 32}/{SLAB_NAME}"):
            path = slab.parent
            if path == self.path or path.is_symlink():
                continue
            with suppress(InputError, OSError):  # it is open, newer than this kvsim, or another's
                changed_ns, due_s = self._quiet.get(path, (0, -inf))
                if now_s >= due_s or changed_ns != (path / INDEX_NAME).stat().st_mtime_ns:
                    with closing(Folder(path.parent, wait=True)), closing(Folder(path)) as folder:
                        due_s = _expire(folder, now_s, max(ttl_s, _USUAL_TTL_S))
                    self._quiet[path] = ((path / INDEX_NAME).stat().st_mtime_ns, due_s)


def _expire(folder: Folder, now_s: float, usual_ttl_s: float) -> float:
    """Return when the next page expires."""
    with closing(Index(folder, bytes.fromhex(folder.path.name[3:]))) as index:
        ttl_s, slot_bytes = index.read_header()
        ttl_s, (records, _) = ttl_s or usual_ttl_s, index.read(len(index))
        alive = {slot: r.last_use_s for slot, r in records.items() if r.is_alive(now_s, ttl_s)}
        if not alive:
            folder.remove(SLAB_NAME, INDEX_NAME)
        elif slot_bytes and (dead := sorted(records.keys() - alive)):
            with closing(Slab(folder, slot_bytes)) as slab:
                slab.release(dead)
            index.write(dict.fromkeys(dead))
    return min(alive.values(), default=inf) + ttl_s


_PREFIX = "kvsim-scratch-"


@contextmanager
def scratch_slab(parent: Path, slots: int, pool: Pool) -> Iterator[Slab]:
    """A slab written through once with the pool's pages, as a disk in long service would be."""
    check_local(parent)
    with closing(Folder(parent / f"{_PREFIX}{secrets.token_hex(6)}")) as folder:
        try:
            with closing(Slab(folder, pool.layout.page_bytes)) as slab:
                slab.write(pool, [slot % len(pool.rows) for slot in range(slots)], range(slots))
                if slab.failure:
                    raise InputError(slab.failure)
                yield slab
        finally:
            folder.remove(SLAB_NAME)


def remove_leftovers(parent: Path) -> None:
    """Remove the slabs of killed processes, which hold no lock."""
    for slab in parent.glob(f"{_PREFIX}*/{SLAB_NAME}"):
        with suppress(InputError), closing(Folder(slab.parent)) as folder:
            folder.remove(SLAB_NAME)
