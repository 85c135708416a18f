"""The prefix tree, which turns a prompt's blocks into a few ranges of shared strands.

A strand is an unbranched chain of blocks. A prompt's path lists the strands that it runs along,
so later work costs a step per strand (about two a prompt) however many blocks there are.
Where strands begin and end depends on the order of interning, and affects only speed.
"""

from array import array
from collections import deque
from collections.abc import Hashable, Iterable, MutableSequence, Sequence
from itertools import compress, count, repeat
from operator import ne
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kvsim.prefix.cold import ColdList

Path = tuple[tuple[int, int, int], ...]
"""(strand, start, end) from the root down. Starts and ends count tokens from the prompt's start."""

Keys = MutableSequence[Any]
"""A name for each block: a list of bytes, or an `array` of 64-bit ids, which is far smaller."""

_Branch = tuple[Hashable, ...]
"""(scope, first key) for a root; (strand, blocks before the fork, first key) otherwise."""


class PrefixTree:
    """One tree for each scope, so that scopes never share a strand, whatever their keys."""

    def __init__(self) -> None:
        self._numbers = count()
        # A strand's number and keys, or else its place among the cold ones.
        self._strands: dict[_Branch, Any] = {}
        self._origins: dict[int, _Branch] = {}  # of those that are not cold
        self._cold: ColdList | None = None

    def __len__(self) -> int:
        return len(self._strands)

    def intern(self, scope: Hashable, keys: Keys, ends: Sequence[int], tokens: int) -> Path:
        """Add a prompt and return its path.

        Block i is called `keys[i]` and ends at `ends[i]`, or at `tokens` if it is the last. Keys
        are compared from the root on, so they need not be cumulative.
        """
        if not keys:
            return ()
        path = []
        branch: _Branch = (scope, keys[0])
        rest = keys[:]
        done = start = 0
        while (found := self._strands.get(branch)) is not None:
            strand, known = self._warm(branch, found) if type(found) is int else found
            # Most prompts go on from an earlier one, all but its last block.
            last = (len(known) if len(known) < len(rest) else len(rest)) - 1
            if last and (known[last - 1] != rest[last - 1] or known[:last] != rest[:last]):
                shared = next(compress(count(), map(ne, known, rest)))
            elif known[last] != rest[last]:
                shared = last
            else:
                known.extend(rest[len(known) :])
                break
            done += shared
            end = ends[done - 1]
            path.append((strand, start, end))
            start = end
            del rest[:shared]
            branch = (strand, shared, rest[0])
        else:
            strand = next(self._numbers)
            self._strands[branch] = (strand, rest)
            self._origins[strand] = branch
        path.append((strand, start, tokens))
        return tuple(path)

    def spell(self, path: Path, block_tokens: int) -> tuple[Hashable, list[Hashable]]:
        """The scope and keys that a path of equal blocks was interned from."""
        keys = []
        for strand, start, end in path:
            keys += self._strands[self._origins[strand]][1][: (end - start) // block_tokens]
        return self._origins[path[0][0]][0], keys

    def forget(self, strand: int) -> None:
        """Remove a strand that nothing refers to. Its number is never used again."""
        if strand in self._origins:
            del self._strands[self._origins.pop(strand)]

    def cool(self) -> None:
        """Put every strand aside. It can then be interned along, but not spelt or forgotten."""
        from kvsim.prefix.cold import ColdList

        cold = self._cold = self._cold or ColdList()
        branches, first = self._origins.values(), len(cold)
        cold.extend(map(self._strands.__getitem__, branches))
        self._strands.update(zip(branches, count(first)))
        self._origins.clear()

    def close(self) -> None:
        if self._cold is not None:
            self._cold.close()

    def _warm(self, branch: _Branch, place: int) -> tuple[int, Keys]:
        assert self._cold
        strand, keys = self._cold[place]
        if isinstance(keys, bytes):
            keys = array("Q", keys)
        self._strands[branch], self._origins[strand] = (strand, keys), branch
        return strand, keys


class SentPrefixes:
    """The union of the prompts so far."""

    def __init__(self) -> None:
        self._ends: dict[int, int] = {}  # by strand

    def add(self, path: Path, depth: int) -> int:
        """Add the first `depth` tokens of a path, and return how many were there before."""
        sent = 0
        for strand, start, end in path:
            if start >= depth:
                break
            if end > depth:
                end = depth
            before = self._ends.get(strand, 0)
            if before < end:
                self._ends[strand] = end
            if before:
                sent = before if before < end else end
        return sent

    def forget(self, strands: Iterable[int]) -> None:
        forget(self._ends, strands)


def forget(notes: dict[int, Any], strands: Iterable[int]) -> None:
    """Drop whatever `notes` has on these strands."""
    deque(map(notes.pop, strands, repeat(None)), maxlen=0)


def clip(path: Path, depth: int) -> Path:
    """The first `depth` tokens of a path."""
    return tuple((strand, start, min(end, depth)) for strand, start, end in path if start < depth)


def shared_depth(one: Path, other: Path) -> int:
    """How many leading tokens two paths have in common."""
    depth = 0
    for (strand, _, end), (other_strand, _, other_end) in zip(one, other, strict=False):
        if strand != other_strand:
            break
        depth = min(end, other_end)
    return depth
