"""The prefix tree, which turns a prompt's blocks into a few ranges of shared strands.

A strand is an unbranched chain of blocks. A prompt's path lists the strands that it runs along,
so later work costs a step per strand (about two a prompt) however many blocks there are.
Where strands begin and end depends on the order of interning, and affects only speed.
"""

from collections import deque
from collections.abc import Hashable, Iterable, MutableSequence, Sequence
from itertools import compress, count, repeat
from operator import ne
from typing import Any

type Path = tuple[tuple[int, int, int], ...]
"""(strand, start, end) from the root down. Starts and ends count tokens from the prompt's start."""

type Keys = MutableSequence[Any]
"""A name for each block: a list of bytes, or an `array` of 64-bit ids, which is far smaller."""

type _Branch = tuple[Hashable, ...]
"""(scope, first key) for a root; (strand, blocks before the fork, first key) otherwise."""


class PrefixTree:
    """One tree for each scope, so that scopes never share a strand, whatever their keys."""

    def __init__(self, keys: dict[int, Keys] | None = None) -> None:
        """`keys` is where each strand's are kept, if not in a plain dict."""
        self._numbers = count()
        self._branches: dict[_Branch, int] = {}
        self._keys = {} if keys is None else keys

    def __len__(self) -> int:
        return len(self._keys)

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
        while (strand := self._branches.get(branch)) is not None:
            known = self._keys[strand]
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
            strand = self._branches[branch] = next(self._numbers)
            self._keys[strand] = rest
        path.append((strand, start, tokens))
        return tuple(path)


class EditableTree(PrefixTree):
    """A tree that also knows where each strand branches off."""

    def __init__(self) -> None:
        super().__init__()
        self._origins: dict[int, _Branch] = {}

    def intern(self, scope: Hashable, keys: Keys, ends: Sequence[int], tokens: int) -> Path:
        path = super().intern(scope, keys, ends, tokens)
        if len(self._origins) < len(self._branches):
            self._origins[path[-1][0]] = next(reversed(self._branches))
        return path

    def spell(self, path: Path, block_tokens: int) -> tuple[Hashable, list[Hashable]]:
        """The scope and keys that a path of equal blocks was interned from."""
        keys: list[Hashable] = []
        for strand, start, end in path:
            keys += self._keys[strand][: (end - start) // block_tokens]
        return self._origins[path[0][0]][0], keys

    def forget(self, strand: int) -> None:
        """Remove a strand that nothing refers to. Its number is never used again."""
        if strand in self._keys:
            del self._keys[strand], self._branches[self._origins.pop(strand)]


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
