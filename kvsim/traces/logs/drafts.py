"""Logged calls as drafts of requests, so that any log can be replayed as a trace."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from kvsim.errors import InputError
from kvsim.prefix.hashing import id_keys
from kvsim.prefix.tree import Keys
from kvsim.request import MAX_TOKENS, NO_TTL, Blocks, Kind, Mark, Request
from kvsim.traces.draft import Draft
from kvsim.traces.logs.call import Call, Log
from kvsim.traces.logs.turns import Base, Turn, infer_turns


def log_drafts(log: Log) -> Iterator[Draft]:
    """A draft for each call, in the same order."""
    if log.shows == "totals":
        raise InputError(f"{log.calls[0].file}: these rows are totals; a replay needs each request")
    if log.shows in ("turns", "counters"):
        return _from_turns(log)
    return (_from_body(call) if call.prompt else _from_token_blocks(call) for call in log.calls)


def log_notes(log: Log) -> list[str]:
    notes = list(log.notes)
    if log.shows in ("turns", "counters"):
        notes = [
            "This log has no prompts, so what they share is inferred from its turns and sizes."
        ]
    for faults, what in (
        (log.unreadable, "lines could not be read"),
        (log.rejected, "faults would be refused by the API"),
    ):
        if faults:
            notes.append(f"Left out: {len(faults):,} {what}. The first is {faults[0]}")
    return notes + log.assumed


def _request(call: Call, named: int, blocks: Blocks | int, marks: Sequence[Mark] | None) -> Request:
    tokens = max(call.prompt_tokens, named)
    if max(tokens, call.output_tokens) > MAX_TOKENS:
        raise InputError(f"{call.file}:{call.line}: over {MAX_TOKENS:,} tokens is no one request")
    breakpoints = None if marks is None else tuple(marks)
    # Claude Code gives a subagent its parent's session, but each has turns of its own.
    session = (
        f"{call.session} {Path(call.file).stem}"
        if call.subagent and not call.token_blocks
        else call.session
    )
    scope = (session, call.workspace, call.model)
    return Request(
        call.line,
        call.start_s,
        tokens,
        call.output_tokens,
        named,
        blocks,
        breakpoints,
        *scope,
        think_s=call.think_s,
        service=call.service,
    )


def _from_token_blocks(call: Call) -> Draft:
    keys, size = call.token_blocks or ([], 1)
    named = len(keys) * size
    return Draft(_request(call, named, size, None), id_keys(keys), range(size, named + 1, size))


def _from_body(call: Call) -> Draft:
    prompt = call.prompt
    assert prompt
    blocks = [block for block in prompt.last.lineage() if block.size]
    keys = [name for block in blocks for name in (*block.parts, block.name)]
    marks = {block.end: ttl_s for block, ttl_s in prompt.marks if block.end}
    if prompt.automatic:
        marks.setdefault(prompt.last.end, NO_TTL)
    shape = Blocks(
        [block.end for block in blocks],
        [block.kind for block in blocks],
        [b.content for b in blocks],
    )
    request = _request(call, prompt.last.end, shape, list(marks.items()))
    return Draft(request, keys, [prompt.ends[key] for key in keys])


def _from_turns(log: Log) -> Iterator[Draft]:
    """Each turn adds one block to the prompt that it keeps."""
    # A prompt is the first so many blocks of a chain, which later turns go on to extend.
    prompts: dict[Turn | None, tuple[Keys, list[int], int]] = {}
    kinds: list[Kind] = []
    names = (id_keys([(log.name, number)])[0] for number in count())
    bases: dict[Base, int] = defaultdict(names.__next__)
    for turn in infer_turns(log):
        tokens, base = turn.stored_tokens, turn.base.tokens
        keys, ends, size = prompts.get(turn.kept, (array("Q"), [], 0))
        if not size or ends[size - 1] > tokens:
            size = int(0 < base <= tokens)
            keys, ends = array("Q", [bases[turn.base]] * size), [base] * size
        if tokens > (ends[size - 1] if size else 0):
            if size < len(ends):
                keys, ends = keys[:size], ends[:size]
            keys.append(next(names))
            ends.append(tokens)
            size += 1
        prompts[turn] = (keys, ends, size)
        kinds += ["user"] * (len(ends) - len(kinds))
        marks = [(end, turn.ttl_s) for end in sorted({ends[0], tokens})] if size else []
        yield Draft(_request(turn.call, tokens, Blocks(ends, kinds), marks), keys[:size], ends)
