"""kvsim's own JSON Lines: content blocks or token ids, breakpoints, session and workspace."""

import re
from math import ceil
from sys import intern
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct

from kvsim.prefix.hashing import HashedPrompt, Hasher
from kvsim.request import MAX_TOKENS, NO_TTL, Kind, Mark, Request
from kvsim.rules.breakpoints import breakpoint_faults
from kvsim.traces.content import ContentPrompt
from kvsim.traces.draft import Draft
from kvsim.traces.reader import Keys, Options, Pause, Time, Tokens, TraceReader

_CHARACTERS_PER_TOKEN = 4
_TTLS_S = {True: NO_TTL, "5m": 300.0, "1h": 3600.0}

type TokenIds = list[Annotated[int, Meta(ge=0, le=2**63 - 1)]]


class Block(Struct, forbid_unknown_fields=True, gc=False):
    id: str | int | None = None
    text: str | None = None
    token_ids: TokenIds | None = None
    tokens: Annotated[int, Meta(ge=1, le=MAX_TOKENS)] | None = None
    role: Literal["user", "assistant", "tool_use", "tool_result"] = "user"
    breakpoint: bool | Literal["5m", "1h"] | None = None


class Row(Struct, forbid_unknown_fields=True, gc=False):
    arrival_s: Time
    output_tokens: Tokens
    tools: tuple[Block, ...] = ()
    system: tuple[Block, ...] = ()
    messages: tuple[Block, ...] = ()
    token_ids: TokenIds | None = None
    session: str | int | None = None
    workspace: str | int | None = None
    model: str | None = None
    think_s: Pause | None = None
    meta: Raw = Raw()  # for the writer's own use


class Reader(TraceReader):
    row_type = Row

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._naming = options.naming
        self._hasher = Hasher(options.naming.piece_tokens)

    @staticmethod
    def recognises(keys: Keys) -> bool:
        """Also by its blocks, so that a row without its time is not taken for a request body."""
        messages = keys.get("messages", b"")
        return "arrival_s" in keys or bool(re.match(rb'\[\s*\{[^{}]*"tokens"\s*:', messages))

    def draft(self, row: Row, line: int) -> Draft:
        has_blocks = bool(row.tools or row.system or row.messages)
        if has_blocks == (row.token_ids is not None):
            raise ValueError("give the prompt either as tools, system and messages or as token_ids")
        draft = self._from_blocks(row, line) if has_blocks else self._from_token_ids(row, line)
        request = draft.request
        request.session = None if row.session is None else intern(str(row.session))
        request.workspace = None if row.workspace is None else intern(str(row.workspace))
        request.model, request.think_s = row.model and intern(row.model), row.think_s
        return draft

    def _from_token_ids(self, row: Row, line: int) -> Draft:
        prompt = HashedPrompt()
        self._hasher.append_token_ids(prompt, row.token_ids or ())
        tokens, size = prompt.tokens, self._naming.piece_tokens
        request = Request(line, row.arrival_s, tokens, row.output_tokens, tokens, size)
        return Draft(request, prompt.hashes, range(size, tokens + size, size))

    def _from_blocks(self, row: Row, line: int) -> Draft:
        prompt = ContentPrompt(self._hasher if self._naming.inside_blocks else None)
        marks: list[Mark] = []
        sections: list[tuple[str, Kind | None, tuple[Block, ...]]] = [
            ("tools", "tool", row.tools),
            ("system", "system", row.system),
            ("messages", None, row.messages),
        ]
        for section, kind, blocks in sections:
            for index, block in enumerate(blocks):
                try:
                    self._add(prompt, kind or block.role, block)
                except ValueError as error:
                    raise ValueError(f"{section}[{index}] {error}") from None
                if block.breakpoint and prompt.tokens > (marks[-1][0] if marks else 0):
                    marks.append((prompt.tokens, _TTLS_S[block.breakpoint]))
        if not prompt.tokens:
            raise ValueError("every block is empty; remove the row")
        if prompt.tokens > MAX_TOKENS:
            raise ValueError(f"the blocks add up to over {MAX_TOKENS:,} tokens; correct them")
        for fault in breakpoint_faults([ttl_s for _, ttl_s in marks]):
            raise ValueError(fault)
        return prompt.draft(line, row.arrival_s, row.output_tokens, marks)

    def _add(self, prompt: ContentPrompt, kind: Kind, block: Block) -> None:
        if block.token_ids:
            if block.tokens not in (None, len(block.token_ids)):
                raise ValueError(f"has {len(block.token_ids)} token_ids, not {block.tokens} tokens")
            prompt.add_token_ids(kind, block.token_ids)
        elif block.text:
            if block.tokens is None and not self.notes:
                self.notes.append(
                    "Some blocks have text but no token count; theirs is estimated at "
                    f"{_CHARACTERS_PER_TOKEN} characters a token."
                )
            tokens = block.tokens or ceil(len(block.text) / _CHARACTERS_PER_TOKEN)
            prompt.add_text(kind, block.text, tokens)
        elif block.id is not None and block.tokens:
            prompt.add_named(kind, str(block.id), block.tokens)
        elif block.text != "" and block.token_ids != []:  # an empty block adds nothing
            raise ValueError("needs text, token_ids, or an id and its number of tokens")
