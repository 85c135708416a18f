"""Where a prompt parted from an earlier one that it was meant to share, and how."""

from collections.abc import Hashable, Iterator, Sequence

from kvsim.audits.reach import Reach, Span
from kvsim.prefix.tree import shared_depth
from kvsim.traces.logs.blocks import PIECE_BYTES, Block
from kvsim.traces.logs.call import Call

_LEVELS = ("tool", "system")


def add_changes(reaches: Sequence[Reach]) -> None:
    """Add spans for what another scope had sent, and for what a change made new."""
    bodies = _Bodies()
    latest: dict[Hashable, Call] = {}
    workspaces = {reach.call.workspace for reach in reaches}
    for reach in reaches:
        call, request = reach.call, reach.call.request
        assert request
        spans = list(reach.spans)
        last = latest.get((call.workspace, call.session)) if call.session else None
        latest[call.workspace, call.session] = call
        if request.foreign_tokens:
            switched = len(workspaces) == 1 or (last is not None and last.model != call.model)
            spans.append((request.foreign_tokens, "model_switch" if switched else "isolated", ""))
        if call.prompt:
            spans += bodies.compare(call, last)
        elif request.changed_tokens and last and last.request:
            shrank = 2 * call.prompt_tokens < last.prompt_tokens
            end = shared_depth(last.request.path, request.path) + request.changed_tokens
            spans.append((end, "compaction" if shrank else "prefix_changed", ""))
        if call.subagent and last is None:
            spans.append((call.prompt_tokens, "new_subagent", ""))
        reach.spans = spans


class _Bodies:
    def __init__(self) -> None:
        self._sent: set[tuple[Hashable, Block]] = set()
        self._contents: set[tuple[Hashable, bytes]] = set()
        # The latest prompt to go on from a block, as the blocks that followed.
        self._onward: dict[tuple[Hashable, Block | None], tuple[Block, Block]] = {}

    def compare(self, call: Call, last: Call | None) -> Iterator[Span]:
        assert call.prompt
        scope, blocks = (call.workspace, call.model), call.prompt.last.lineage()
        new = [block for block in blocks if (scope, block) not in self._sent]
        if new and (onward := self._onward.get((scope, new[0].parent))):
            old = onward[1].lineage()
            old = old[old.index(onward[0]) :]
            resent = [b for b in new if b.size and (scope, b.content) in self._contents]
            how = _difference(old, new)
            edited = last and last.prompt and last.prompt.last is onward[1] and len(old) > 1
            # A different last message after the same system prompt is simply a new request.
            similar = how and (
                new[0].kind in _LEVELS or len(new) > 1 or new[0].size > 8 * PIECE_BYTES
            )
            if similar or edited or (resent and resent[-1].end - new[0].end > 32):
                end = max(new[0].end, resent[-1].end if resent else 0)
                shrank = edited and 2 * blocks[-1].end < old[-1].end
                fallback = "a new version" if new[0].kind in _LEVELS else "it was replaced"
                label = old[0].label if new[0].size and not old[0].size else new[0].label
                cause = "compaction" if shrank else "prefix_changed"
                yield end, cause, f"{label}: {how or fallback}"
        for block in blocks:
            self._onward[scope, block.parent] = (block, blocks[-1])
        self._sent.update((scope, block) for block in new)
        self._contents.update((scope, block.content) for block in new)


def _difference(old: Sequence[Block], new: Sequence[Block]) -> str | None:
    """What changed in the first block, if it is recognisably the same one."""
    before, now = old[0], new[0]
    if not before.size or not now.size:
        return "this parameter changed, which invalidates everything after it"
    if "tool" in (before.kind, now.kind):
        tools = [sorted(b.content for b in blocks if b.kind == "tool") for blocks in (old, new)]
        if tools[0] == tools[1]:
            return "the tools are in another order"
        if len(tools[0]) != len(tools[1]):
            return "a tool was added or removed"
    same = next(
        (i for i, (a, b) in enumerate(zip(before.pieces, now.pieces, strict=False)) if a != b),
        len(now.pieces),
    )
    start = now.parent.end if now.parent else 0
    token = start + (now.end - start) * min(same * PIECE_BYTES, now.size) // now.size
    place = f", from about token {token:,}" * bool(token)
    for how, likeness in now.likenesses.items():
        if before.likenesses.get(how) == likeness:
            return how + place
    if same or before.ending == now.ending:
        return f"a new version of its text{place}"
    return None
