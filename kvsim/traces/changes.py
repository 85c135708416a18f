"""Finds the prefixes that changed, which a trace shows without any cache."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Hashable

from kvsim.prefix.tree import Path, SentPrefixes, shared_depth
from kvsim.request import Blocks, Request
from kvsim.request_table import RequestTable


def find_changes(requests: RequestTable) -> None:
    """Set `changed_tokens` for each request that does not simply continue its session.

    They are the tokens that replace what the session last cached or, if that is more, the blocks
    past the shared prefix that were sent before behind another.
    """
    has_contents = Blocks in map(type, requests.column("blocks"))
    if not has_contents and requests.values("session") == {None}:
        return
    finder, changed = _Finder(), array("I")
    for batch, dead in requests.batches():
        changed.extend(map(finder.changed_tokens, batch))
        finder.sent.forget(dead)
    requests.set_column("changed_tokens", changed)


class _Finder:
    def __init__(self) -> None:
        self.sent = SentPrefixes()
        self._latest: dict[Hashable, tuple[Path, int]] = {}  # by session: what it cached
        self._contents: dict[Hashable, set[bytes]] = {}  # by scope

    def changed_tokens(self, request: Request) -> int:
        shared = self.sent.add(request.path, request.named_tokens)
        resent = self._note_contents(request, shared)
        if request.session is None:
            return resent
        session, marks = (request.scope, request.session), request.breakpoints
        last = self._latest.get(session)
        self._latest[session] = (request.path, marks[-1][0] if marks else request.whole_tokens)
        if last is None:
            return resent
        path, cached = last
        return 0 if shared_depth(path, request.path) >= cached else max(cached - shared, resent)

    def _note_contents(self, request: Request, shared: int) -> int:
        """Record the blocks past `shared`, and return the tokens of those that were seen before."""
        blocks = request.blocks
        if not isinstance(blocks, Blocks):
            return 0
        seen = self._contents.setdefault(request.scope, set())
        first = bisect_right(blocks.ends, shared)
        tail = blocks.contents[first : bisect_left(blocks.ends, request.prompt_tokens) + 1]
        blocks.contents = ()
        resent = 0
        for index, content in enumerate(tail, first):
            if content in seen:
                resent += blocks.ends[index] - shared
            shared = blocks.ends[index]
        seen.update(tail)
        return resent
