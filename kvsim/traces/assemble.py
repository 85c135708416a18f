"""Turns drafts into a trace: sorted by arrival, timed from zero, and interned."""

from bisect import bisect_left
from collections.abc import Hashable, Sequence
from operator import attrgetter

from msgspec import Struct

from kvsim.prefix.tree import PrefixTree
from kvsim.request import REPLY_KINDS, Blocks, Request
from kvsim.traces.changes import find_changes, find_foreign_prefixes
from kvsim.traces.draft import Draft, Naming


class Trace(Struct, frozen=True):
    name: str
    requests: Sequence[Request]
    notes: Sequence[str]
    generated: bool
    most_prompt_tokens: int
    most_peak_tokens: int


def assemble(
    name: str,
    drafts: list[Draft],
    naming: Naming,
    notes: Sequence[str] = (),
    generated: bool = False,
) -> Trace:
    """Completes the drafts' requests in place."""
    drafts = sorted(drafts, key=attrgetter("request.arrival_s"))
    requests = [draft.request for draft in drafts]
    if first_s := requests[0].arrival_s:
        for request in requests:
            # To the microsecond, which is all that a float holds of an epoch time.
            request.arrival_s = round(request.arrival_s - first_s, 6)
    find_foreign_prefixes(drafts)
    if naming.replies:
        _name_replies(drafts)
    tree = PrefixTree()
    # Longest first, so that a conversation is one strand even if its last block keeps changing.
    for draft in sorted(drafts, key=attrgetter("request.named_tokens"), reverse=True):
        request = draft.request
        tokens = request.named_tokens + request.reply_tokens
        request.path = tree.intern(request.scope, draft.keys, draft.ends, tokens)
    find_changes(drafts)
    sizes = (max(map(attrgetter(size), requests)) for size in ("prompt_tokens", "peak_tokens"))
    return Trace(name, requests, notes, generated, *sizes)


def _name_replies(drafts: list[Draft]) -> None:
    """Extend each prompt of content blocks by its reply.

    A reply is the assistant's blocks that a later request puts after that prompt, if they have
    as many tokens as were generated. A reply that nobody sends back takes up memory all the same.
    """
    unanswered: dict[Hashable, list[Draft]] = {}
    claimed: set[Hashable] = set()  # a reply that is sent back twice was still generated once
    for draft in drafts:
        request = draft.request
        if not isinstance(request.blocks, Blocks):
            continue
        start, end = _last_reply(request.blocks, request.prompt_tokens)
        size = bisect_left(draft.ends, end) + 1
        key = (request.scope, draft.keys[bisect_left(draft.ends, start)], start, end)
        if (earlier := unanswered.get(key)) and (key, draft.keys[size - 1]) not in claimed:
            claimed.add((key, draft.keys[size - 1]))
            answered = earlier.pop()
            answered.keys, answered.ends = draft.keys[:size], draft.ends
        if request.output_tokens:
            request.reply_tokens = request.output_tokens
            start, end = request.prompt_tokens, request.prompt_tokens + request.reply_tokens
            unanswered.setdefault((request.scope, draft.keys[-1], start, end), []).append(draft)
    for waiting in unanswered.values():
        for draft in waiting:
            draft.keys = [*draft.keys, object()]


def _last_reply(blocks: Blocks, tokens: int) -> tuple[int, int]:
    """The start and end of the last run of the assistant's blocks, or (0, 0)."""
    last = bisect_left(blocks.ends, tokens)
    while last >= 0 and blocks.kinds[last] not in REPLY_KINDS:
        last -= 1
    before = last
    while before >= 0 and blocks.kinds[before] in REPLY_KINDS:
        before -= 1
    return (blocks.ends[before], blocks.ends[last]) if before >= 0 else (0, 0)
