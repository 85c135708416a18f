"""Reads the sizes and TTLs that a store is opened with."""

import logging
import os
from collections.abc import Mapping
from math import inf

from kvsim.cache.tier import Level
from kvsim.errors import InputError
from kvsim.store.folder import free_bytes
from kvsim.store.index import RECORD_BYTES
from kvsim.store.layout import Layout
from kvsim.store.pool import slot_bytes
from kvsim.store.spill_files import SpillFiles
from kvsim.units import format_bytes, parse_capacity_pages, parse_seconds

type Size = int | str
type Span = float | str

_SHORTEST_TTL_S = 1e-3

# On disk, the index counts too: a record a page, and a header no larger than another.
_INDEX_BYTES_A_PAGE = 2 * RECORD_BYTES


def read_levels(layout: Layout, tiers: Mapping[str, tuple[Size | None, Span]]) -> list[Level]:
    return [
        _read(layout, name, size, ttl)
        for name, (size, ttl) in tiers.items()
        if size is not None or name == "vram"
    ]


def within_disk(level: Level, files: SpillFiles) -> Level:
    """A disk that is too small shows when the store opens, not at some later write."""
    held_bytes = os.fstat(files.slab.file).st_blocks * 512
    room_bytes = free_bytes(files.path) + held_bytes
    pages = room_bytes // (files.slab.slot_bytes + _INDEX_BYTES_A_PAGE)
    if pages >= level.capacity_pages:
        return level
    if level.capacity_pages < inf:
        logging.getLogger("kvsim").warning(
            f"{files.path.parent} has room for only {format_bytes(room_bytes)}, so `ssd` is that."
        )
    return Level(level.name, pages, level.ttl_s)


def _read(layout: Layout, name: str, size: Size | None, ttl: Span) -> Level:
    page_bytes = slot_bytes(layout.page_bytes) + (_INDEX_BYTES_A_PAGE if name == "ssd" else 0)
    try:
        text = f"{size:.0f}B" if isinstance(size, int | float) else size
        level = Level(
            name, parse_capacity_pages(text, layout.page_tokens, page_bytes), parse_seconds(ttl)
        )
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    if level.capacity_pages < 1:
        raise InputError(f"{name}: {size!r} is less than one page of {format_bytes(page_bytes)}")
    if level.capacity_pages == inf and name != "ssd":
        raise InputError(f"{name}: memory cannot be unlimited; give a size such as '4GB'")
    if level.ttl_s < _SHORTEST_TTL_S:
        raise InputError(f"{name}_ttl: {ttl!r} is too short; give at least 1ms")
    return level
