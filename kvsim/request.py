"""A request as every part of the simulator sees it: sizes and names, never text."""

from collections.abc import Sequence
from math import inf
from typing import Literal

from msgspec import Struct

from kvsim.prefix.tree import Path

MAX_TOKENS = 100_000_000
MAX_BREAKPOINTS = 4
SHORT_TTL_S = 300.0
"""Blocks under a breakpoint with this TTL, or less, stay out of the slower tiers."""
NO_TTL = inf

type Mark = tuple[int, float]
"""(end, TTL in seconds): a breakpoint, or a prefix that was written under one."""

type Kind = Literal["tool", "system", "user", "assistant", "tool_use", "tool_result"]
REPLY_KINDS = ("assistant", "tool_use")


def assumed_reply_s(output_tokens: int) -> float:
    """How long a client is taken to have waited for a reply, where nothing says."""
    return 1 + output_tokens * 0.02


class Blocks(Struct, gc=False):
    """A prompt's content blocks: the token at which each ends, and what it is.

    The turns of a session may share these lists, since nothing reads past a prompt's end.
    """

    ends: Sequence[int]
    kinds: Sequence[Kind]
    contents: Sequence[bytes] = ()  # until the trace is assembled: a hash of each block alone


class Request(Struct, gc=False):
    """Readers fill in what the trace says, `traces.assemble` what follows, a replay its `marks`."""

    line: int
    arrival_s: float
    prompt_tokens: int
    output_tokens: int
    # The leading tokens that the trace names. Some formats leave a last partial block out.
    named_tokens: int
    # Content blocks, or the size of the trace's token blocks.
    blocks: Blocks | int
    # None where the format cannot record them.
    breakpoints: tuple[Mark, ...] | None = None
    session: str | None = None
    workspace: str | None = None
    model: str | None = None
    # The prompt's named tokens, and then the reply where `reply_tokens` is not 0.
    path: Path = ()
    reply_tokens: int = 0
    # The longest prefix that only another workspace or model had sent before.
    foreign_tokens: int = 0
    # Tokens that replace, or follow a change to, what was sent before.
    changed_tokens: int = 0
    # Where the trace has them: the pause after the turn before ended, and the times from arrival
    # to the first and the last token on a real server.
    think_s: float | None = None
    measured_s: tuple[float, float] | None = None
    service: str | None = None  # a provider's tier with prices of its own, such as "batch"
    # The breakpoints that the rules give it, and the last one's end.
    marks: Sequence[Mark] = ()
    stored_tokens: int = 0

    @property
    def scope(self) -> tuple[str | None, str | None]:
        """Requests share nothing unless this is equal."""
        return self.workspace, self.model

    @property
    def peak_tokens(self) -> int:
        """The KV that it holds as it ends. The last output token is never fed back."""
        return self.prompt_tokens + (self.output_tokens or 1) - 1

    @property
    def whole_tokens(self) -> int:
        """The end of the last whole block."""
        if isinstance(self.blocks, int):
            return self.named_tokens - self.named_tokens % self.blocks
        return self.named_tokens
