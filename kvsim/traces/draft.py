"""What a reader is told, and what it hands on."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from kvsim.prefix.tree import Keys
from kvsim.request import Request


class Naming(Struct, frozen=True):
    """How finely prompts are named. The rule set decides this, and the trace's format."""

    piece_tokens: int = 16  # token ids are hashed in pieces of this size
    inside_blocks: bool = False  # whether a match may end inside a content block
    replies: bool = False  # whether a reply's KV is kept, and so needs a name
    block_tokens: int | None = None  # what each of a trace's own ids names, if not the usual


class Draft(Struct, gc=False):
    """A request that is not interned yet: key i names the prefix that ends at `ends[i]`."""

    request: Request
    keys: Keys
    ends: Sequence[int]


class Reading(Struct):
    """Drafts that may be read as they are needed. The rest is complete once they all have been."""

    drafts: Iterable[Draft]
    notes: list[str] = []  # what the user should know
    generated: bool = False
    unit: str = "seconds"  # of the times in its file
