"""Request bodies as one tree of hashed blocks. No text is kept."""

import re
from array import array
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.json import encode
from xxhash import xxh3_64_intdigest as short_hash

from kvsim.prefix.hashing import digest
from kvsim.request import Kind

PIECE_BYTES = 128  # how closely a change is placed within a block
_PART_BYTES = 512  # how closely a match is, where the provider matches inside blocks
_BYTES_PER_TOKEN = 4

# Each pattern starts with one of a few characters, which keeps its search fast and linear.
_NAMED_DAYS = re.compile(
    rb"Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug"
    rb"|Sep|Oct|Nov|Dec"
)
_TIMES = re.compile(
    rb"[\d\0](?:(?<=\0)(?:[a-z]{0,6} \d\d?\b)?|\d{0,3}[-/.]\d\d?[-/.]\d{1,4}"
    rb"|\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[apAP][mM])?|(?<=\b1)\d{9}(?:\d{3}|\.\d+)?\b)"
)
_FROM_A_DIGIT = re.compile(rb"\d[\w-]*")


class Piece(Struct, frozen=True, gc=False):
    """A content block of a body, or a parameter that belongs to the prefix from there on."""

    label: str  # where it is in the body
    kind: Kind
    content: bytes
    value: object = None  # what `content` is the JSON of, unless it is plain text
    size: int | None = None  # in bytes of text, where that is not its length; 0 for a parameter
    ttl_s: float | None = None  # of its breakpoint
    markable: bool = True


class Block(Struct, gc=False, eq=False):
    """A piece after a given prefix, with fingerprints that tell how another differs from it."""

    parent: Block | None
    label: str
    kind: Kind
    name: bytes  # of the whole prefix
    content: bytes  # of this block alone
    size: int
    parts: list[bytes]  # names of prefixes that end inside it
    pieces: array[int]
    ending: int
    likenesses: dict[str, int]  # hashes that ignore one kind of change each
    end: int = -1  # in tokens, once estimated

    def lineage(self) -> list[Block]:
        blocks, block = [self], self.parent
        while block:
            blocks.append(block)
            block = block.parent
        return blocks[::-1]


class Prompt(Struct, gc=False):
    last: Block
    marks: list[tuple[Block, float]]
    provider: str
    automatic: bool  # whether the provider adds a breakpoint of its own
    retention: str | None = None  # as it asked OpenAI for
    ends: dict[bytes, int] = {}  # the whole tree's, once estimated


class BlockTree:
    def __init__(self) -> None:
        self._blocks: dict[bytes, Block] = {}
        self.ends: dict[bytes, int] = {}  # of every block and part, by name

    def add(self, pieces: Sequence[Piece], inside: bool) -> Iterator[Block]:
        """The block for each piece. With `inside`, prefixes that end within one are named too."""
        parent = None
        for piece in pieces:
            tip, content = (
                parent.name if parent else b"%d" % inside,
                piece.kind.encode() + piece.content,
            )
            name = digest(tip + content)
            if name not in self._blocks:
                self._blocks[name] = _new_block(parent, piece, name, tip if inside else None)
            parent = self._blocks[name]
            yield parent

    def estimate(self, last: Block, total_tokens: int | None) -> None:
        """Share out the tokens of a prompt's new blocks by their sizes.

        Call it for the shortest prompts first, so that no block ends after a prompt that has it.
        """
        new = []
        block: Block | None = last
        while block and block.end < 0:
            new.append(block)
            block = block.parent
        end, left = block.end if block else 0, sum(block.size for block in new)
        for block in reversed(new):
            names = [*block.parts, block.name]
            sizes = [_PART_BYTES] * len(block.parts) + [block.size - _PART_BYTES * len(block.parts)]
            for name, size in zip(names, sizes, strict=True):
                rate = (total_tokens - end) / (left or 1) if total_tokens else 1 / _BYTES_PER_TOKEN
                end = self.ends.setdefault(name, end + max(size > 0, round(size * rate)))
                left -= size
            block.end = end


def _new_block(parent: Block | None, piece: Piece, name: bytes, tip: bytes | None) -> Block:
    text = piece.content
    size = len(text) if piece.size is None else piece.size
    parts = []
    if tip and piece.size is None:
        for start in range(0, size - _PART_BYTES, _PART_BYTES):
            tip = digest(tip + piece.kind.encode() + text[start : start + _PART_BYTES])
            parts.append(tip)
    pieces = array(
        "Q", (short_hash(text[i : i + PIECE_BYTES]) for i in range(0, size, PIECE_BYTES))
    )
    likenesses = _likenesses(piece) if piece.size is None else {}
    ending = short_hash(text[-PIECE_BYTES:])
    return Block(
        parent, piece.label, piece.kind, name, digest(text), size, parts, pieces, ending, likenesses
    )


def _likenesses(piece: Piece) -> dict[str, int]:
    text = piece.content
    timeless = _TIMES.sub(b"", _NAMED_DAYS.sub(b"\0", text))
    # A word with a digit in it loses its end, and then, backwards, its start.
    idless = _FROM_A_DIGIT.sub(b"", _FROM_A_DIGIT.sub(b"0", timeless)[::-1])
    ordered = text if piece.value is None else encode(piece.value, order="sorted")
    return {
        "its JSON keys are in another order": short_hash(ordered),
        "only whitespace differs": short_hash(text.translate(None, b" \t\r\n")),
        "a timestamp differs": short_hash(timeless),
        "an id or number differs": short_hash(idless),
    }
