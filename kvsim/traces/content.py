"""Prompts made of content blocks, for the native format and the generated workloads."""

from collections.abc import Sequence

from kvsim.prefix.hashing import HashedPrompt, Hasher, digest
from kvsim.request import Blocks, Kind, Mark, Request
from kvsim.traces.draft import Draft


class ContentPrompt:
    """A growing list of blocks. With a `hasher`, text and token ids can match in part."""

    def __init__(self, hasher: Hasher | None = None) -> None:
        self._hasher = hasher
        self._hashed = HashedPrompt()
        self._ends: list[int] = []
        self._kinds: list[Kind] = []
        self._contents: list[bytes] = []

    @property
    def tokens(self) -> int:
        return self._hashed.tokens

    def add_named(self, kind: Kind, name: str, tokens: int) -> None:
        self._add(kind, f"{kind} id {tokens} {name}", tokens)

    def add_text(self, kind: Kind, text: str, tokens: int) -> None:
        if self._hasher:
            self._hasher.append_text(self._hashed, kind.encode(), text, tokens)
        self._add(kind, f"{kind} text {tokens} {text}", 0 if self._hasher else tokens)

    def add_token_ids(self, kind: Kind, token_ids: Sequence[int]) -> None:
        if self._hasher:
            self._hasher.append_token_ids(self._hashed, token_ids)
        self._add(kind, f"{kind} token_ids {token_ids}", 0 if self._hasher else len(token_ids))

    def draft(
        self, line: int, arrival_s: float, output_tokens: int, breakpoints: Sequence[Mark]
    ) -> Draft:
        """A request for the prompt as it stands. Blocks added later do not change it."""
        blocks = Blocks(self._ends, self._kinds, self._contents)
        tokens = self.tokens
        request = Request(line, arrival_s, tokens, output_tokens, tokens, blocks, (*breakpoints,))
        return Draft(request, self._hashed.hashes[:], self._hashed.ends)

    def _add(self, kind: Kind, content: str, unhashed_tokens: int) -> None:
        self._contents.append(digest(content.encode()))
        if unhashed_tokens:
            self._hashed.append(self._contents[-1], unhashed_tokens)
        self._ends.append(self.tokens)
        self._kinds.append(kind)
