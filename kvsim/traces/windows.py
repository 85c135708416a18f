"""Interns drafts a window at a time, so that only one window and its keys are in memory."""

import marshal
import os
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from operator import attrgetter
from typing import IO
lazy from tempfile import TemporaryFile

from kvsim.prefix.tree import Keys, PrefixTree
from kvsim.request_table import RequestTable
from kvsim.traces.draft import Draft

WINDOW_DRAFTS = 4096
WARM_KEYS = 1 << 22
"""A window ends early at so many keys. After as many, the tree's go to a temporary file."""

_LONG_PATH = 6


def intern_all(drafts: Iterable[Draft]) -> RequestTable:
    """One tree serves all scopes. The rows are in the drafts' order."""
    table, warm_keys = RequestTable(), 0
    with closing(CoolingKeys()) as strands:
        tree = PrefixTree(strands)
        for window, keys in _windows(drafts):
            if warm_keys > WARM_KEYS:
                strands.cool()
                warm_keys = 0
            warm_keys += keys
            requests = [draft.request for draft in window]
            _intern(tree, window)
            table.extend(requests)
            requests.clear()
    return table


def _windows(drafts: Iterable[Draft]) -> Iterator[tuple[list[Draft], int]]:
    """Each window, and how many keys it has."""
    drafts = iter(drafts)
    while True:
        window, keys = [], 0
        for draft in islice(drafts, WINDOW_DRAFTS):
            window.append(draft)
            if (keys := keys + len(draft.keys)) > WARM_KEYS:
                break
        if not window:
            return
        yield window, keys


def _intern(tree: PrefixTree, window: list[Draft]) -> None:
    """Empty the window into the tree.

    Longer prompts must go first, or a conversation whose last block keeps changing would fork at
    every turn. Usually the later are the longer, and taking them in turn is quicker than a sort.
    """
    is_sorted = False
    while window:
        draft = window.pop()
        request = draft.request
        tokens = request.named_tokens + request.reply_tokens
        request.path = tree.intern(None, draft.keys, draft.ends, tokens)
        if len(request.path) > _LONG_PATH and not is_sorted:
            window.sort(key=attrgetter("request.named_tokens"))
            is_sorted = True


_VERSION = 2  # of marshal's format: the last that does not look for shared objects, which is slow


class CoolingKeys(dict[int, Keys]):
    """Each strand's keys. Those that are put aside take 12 bytes of memory."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._offsets, self._sizes = array("Q"), array("I")  # by strand

    def __missing__(self, strand: int) -> Keys:
        assert self._file
        self._file.seek(self._offsets[strand])
        keys = marshal.loads(self._file.read(self._sizes[strand]))
        self[strand] = array("Q", keys) if isinstance(keys, bytes) else keys
        return self[strand]

    def cool(self) -> None:
        """Put them all aside."""
        file = self._file = self._file or TemporaryFile()  # noqa: SIM115
        offset = file.seek(0, os.SEEK_END)
        new_strands = [0] * (max(self, default=0) + 1 - len(self._offsets))
        self._offsets.extend(new_strands)
        self._sizes.extend(new_strands)
        for strand, keys in self.items():
            self._offsets[strand] = offset
            self._sizes[strand] = size = file.write(marshal.dumps(keys, _VERSION))  # type: ignore[arg-type]
            offset += size
        self.clear()

    def close(self) -> None:
        if self._file:
            self._file.close()
