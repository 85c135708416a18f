"""What a trace alone shows about misses: prefixes that changed, and prefixes kept apart."""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable

from kvsim.prefix.tree import PrefixTree, SentPrefixes, shared_depth
from kvsim.request import Blocks, Request
from kvsim.traces.draft import Draft


def find_foreign_prefixes(drafts: list[Draft]) -> None:
    """Set `foreign_tokens`, by comparing each scope's own tree with one that ignores scopes."""
    if len({draft.request.scope for draft in drafts}) == 1:
        return
    tree, sent = PrefixTree(), SentPrefixes()
    for draft in drafts:
        request, tokens = draft.request, draft.request.named_tokens
        own, anywhere = (
            sent.add(tree.intern(scope, draft.keys, draft.ends, tokens), tokens)
            for scope in (request.scope, None)
        )
        if anywhere > own:
            request.foreign_tokens = anywhere


def find_changes(drafts: list[Draft]) -> None:
    """Set `changed_tokens` for each request that does not simply continue its session.

    They are the tokens that replace what the session last cached or, if that is more, the blocks
    past the shared prefix that were sent before behind another.
    """
    sent = SentPrefixes()
    latest: dict[Hashable, Request] = {}
    contents: dict[Hashable, set[bytes]] = {}
    for draft in drafts:
        request = draft.request
        if request.session is None and not draft.contents:
            continue
        shared = sent.add(request.path, request.named_tokens)
        scope = request.scope
        resent = _note_contents(draft, shared, contents.setdefault(scope, set()))
        last = latest.get((scope, request.session))
        if request.session is not None:
            latest[scope, request.session] = request
        cached = 0
        if last:
            cached = last.breakpoints[-1][0] if last.breakpoints else last.whole_tokens
            if shared_depth(last.path, request.path) >= cached:
                continue
        request.changed_tokens = max(cached - shared, resent)


def _note_contents(draft: Draft, shared: int, seen: set[bytes]) -> int:
    """Record the blocks past `shared`, and return the tokens of those that were seen before."""
    blocks = draft.request.blocks
    if not isinstance(blocks, Blocks):
        return 0
    first = bisect_right(blocks.ends, shared)
    tail = draft.contents[first : bisect_left(blocks.ends, draft.request.prompt_tokens) + 1]
    resent = 0
    for index, content in enumerate(tail, first):
        if content in seen:
            resent += blocks.ends[index] - shared
        shared = blocks.ends[index]
    seen.update(tail)
    return resent
