"""Cumulative hashes: a block's name covers its content and everything before it."""

from array import array
from collections.abc import Hashable, Sequence

from xxhash import xxh3_64_intdigest as _id
from xxhash import xxh3_128_digest as digest

__all__ = ["HashedPrompt", "Hasher", "digest", "id_keys"]

# Text is matched in pieces this long, about eight tokens.
_PIECE_CHARACTERS = 32
_ID_BYTES = 8


def id_keys(ids: Sequence[Hashable]) -> array[int]:
    """A trace's own block ids. One that is not an unsigned 64-bit number is hashed to one."""
    try:
        return array("Q", ids)  # type: ignore[arg-type]
    except TypeError, OverflowError:
        return array(
            "Q", [i if type(i) is int and 0 <= i < 2**64 else _id(repr(i).encode()) for i in ids]
        )


class HashedPrompt:
    """A prompt so far: the hash of each block or piece of one, and the token at which it ends."""

    __slots__ = ("ends", "hashes")

    def __init__(self, hashes: Sequence[bytes] = (), ends: Sequence[int] = ()) -> None:
        self.hashes = list(hashes)
        self.ends = list(ends)

    @property
    def tip(self) -> bytes:
        """The name of the whole prompt."""
        return self.hashes[-1] if self.hashes else b""

    @property
    def tokens(self) -> int:
        return self.ends[-1] if self.ends else 0

    def append(self, content: bytes, tokens: int) -> None:
        """Add one block, named by the xxh3-128 of its parent's hash and its content."""
        self.hashes.append(digest(self.tip + content))
        self.ends.append(self.tokens + tokens)


class Hasher:
    """Appends token ids and text to prompts in small pieces, so that they can match in part."""

    def __init__(self, piece_tokens: int) -> None:
        self._piece_tokens = piece_tokens
        self._text_ends: dict[bytes, int] = {}
        # Every turn of a conversation sends the earlier ones again, so cut each block once.
        self._cut: dict[bytes, HashedPrompt] = {}

    def append_token_ids(self, prompt: HashedPrompt, token_ids: Sequence[int]) -> None:
        """Pieces end at multiples of the piece size, counted from the prompt's start."""
        data = array("q", token_ids).tobytes()
        parent, start, size = prompt.tip, prompt.tokens, self._piece_tokens
        last = start + len(token_ids)
        ends = [*range(start - start % size + size, last, size), last] if token_ids else []
        offset = 0
        for end in ends:
            stop = (end - start) * _ID_BYTES
            parent = digest(parent + data[offset:stop])
            prompt.hashes.append(parent)
            offset = stop
        prompt.ends += ends

    def append_text(self, prompt: HashedPrompt, label: bytes, text: str, tokens: int) -> None:
        """Add a block of `tokens` tokens, spread evenly over its text for want of a tokenizer."""
        name = digest(b"%b%b%d:%b" % (prompt.tip, label, tokens, text.encode()))
        pieces = self._cut.get(name)
        if pieces is None:
            pieces = self._cut[name] = self._cut_text(prompt, label, text, tokens)
            pieces.hashes.append(name)
            pieces.ends.append(prompt.tokens + tokens)
        prompt.hashes += pieces.hashes
        prompt.ends += pieces.ends

    def _cut_text(self, prompt: HashedPrompt, label: bytes, text: str, tokens: int) -> HashedPrompt:
        """Every piece but the last. A piece that was seen before keeps the end it had then."""
        pieces = HashedPrompt()
        parent, end = prompt.tip + label, prompt.tokens
        last = end + tokens
        for offset in range(0, len(text) - _PIECE_CHARACTERS, _PIECE_CHARACTERS):
            parent = digest(parent + text[offset : offset + _PIECE_CHARACTERS].encode())
            share = round((last - end) * _PIECE_CHARACTERS / (len(text) - offset))
            end = self._text_ends.setdefault(parent, end + max(1, share))
            if end >= last:
                break
            pieces.hashes.append(parent)
            pieces.ends.append(end)
        return pieces
