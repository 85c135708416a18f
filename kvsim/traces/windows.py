"""Interns drafts a window at a time, so that only one window of them is in memory."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from operator import attrgetter

from kvsim.prefix.tree import PrefixTree
from kvsim.request_table import RequestTable
from kvsim.traces.cold import CoolingKeys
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
