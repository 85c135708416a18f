"""The cache's decisions about data. The simulation prices them, and the store carries them out."""

from msgspec import Struct

from kvsim.prefix.tree import Path

type Stamp = tuple[int, float]
"""(order, time in seconds) of a use. Orders rise with time, and each belongs to one path."""


class Read(Struct, frozen=True, gc=False):
    """Take the tokens from `start` to `end` from the tier at `level`."""

    level: int
    start: int
    end: int


class Spill(Struct, frozen=True, gc=False):
    """Copy a prefix down. The tier below lacks `pages` of it."""

    path: Path
    depth: int
    stamp: Stamp
    pages: int


class Drop(Struct, frozen=True, gc=False):
    """Free a strand's tokens from `start` to `end`."""

    strand: int
    start: int
    end: int
