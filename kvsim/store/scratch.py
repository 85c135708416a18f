"""Spill files that last for one replay or measurement."""

import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from kvsim.errors import InputError
from kvsim.store.folder import Folder, check_local
from kvsim.store.pool import Pool
from kvsim.store.slab import SLAB_NAME, Slab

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
