"""Names the replies whose KV is kept, by the blocks that later prompts send back."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator
from itertools import count
from operator import attrgetter

from kvsim.request import REPLY_KINDS, Blocks
from kvsim.traces.draft import Draft


def with_replies(drafts: Iterable[Draft]) -> Iterator[Draft]:
    """A reply may come back at any later time, so prompts of content blocks are all read first."""
    drafts = iter(drafts)
    for draft in drafts:
        if type(draft.request.blocks) is Blocks:
            _extend(rest := [draft, *drafts])
            yield from rest
            return
        yield draft


def _extend(drafts: list[Draft]) -> None:
    """Extend each prompt of content blocks by its reply.

    A reply is the assistant's blocks that a later request puts after that prompt, if they have
    as many tokens as were generated. A reply that nobody sends back takes up memory all the same.
    """
    unanswered: dict[Hashable, list[Draft]] = {}
    claimed: set[Hashable] = set()  # a reply that is sent back twice was still generated once
    for draft in sorted(drafts, key=attrgetter("request.arrival_s")):
        request = draft.request
        if not (isinstance(request.blocks, Blocks) and draft.keys):
            continue
        start, end = _last_reply(request.blocks, request.named_tokens)
        size = bisect_left(draft.ends, end) + 1
        key = (request.scope, draft.keys[bisect_left(draft.ends, start)], start, end)
        if (earlier := unanswered.get(key)) and (key, draft.keys[size - 1]) not in claimed:
            claimed.add((key, draft.keys[size - 1]))
            answered = earlier.pop()
            answered.keys, answered.ends = draft.keys[:size], draft.ends
        if request.output_tokens and request.named_tokens == request.prompt_tokens:
            request.reply_tokens = request.output_tokens
            start, end = request.prompt_tokens, request.prompt_tokens + request.reply_tokens
            unanswered.setdefault((request.scope, draft.keys[-1], start, end), []).append(draft)
    numbers = count(2**63)  # a reply that nobody sends back needs a name of its own
    for waiting in unanswered.values():
        for draft in waiting:
            draft.keys = draft.keys[:]
            draft.keys.append(next(numbers))


def _last_reply(blocks: Blocks, tokens: int) -> tuple[int, int]:
    """The start and end of the last run of the assistant's blocks, or (0, 0)."""
    last = bisect_left(blocks.ends, tokens)
    while last >= 0 and blocks.kinds[last] not in REPLY_KINDS:
        last -= 1
    before = last
    while before >= 0 and blocks.kinds[before] in REPLY_KINDS:
        before -= 1
    return (blocks.ends[before], blocks.ends[last]) if before >= 0 else (0, 0)
