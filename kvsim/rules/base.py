"""The parameters of a rule set, and the questions that every rule set answers."""

from collections.abc import Sequence
from typing import Literal, Protocol

from msgspec import Struct

from kvsim.request import NO_TTL, Mark, Request
from kvsim.rules.ledger import Ledger

type Positions = Literal["blocks", "tool_runs", "turns"]


class Parameters(Struct, frozen=True):
    """`presets/rules.toml` has the values, and docs/rules.md their meanings."""

    mechanism: Literal["prefix", "blocks", "entries"]
    step: int
    minimum: int = 0
    lookback: int = 20
    positions: Positions = "blocks"
    position_tokens: int = 512
    automatic: bool = False
    breakpoint_ttl: float = NO_TTL
    cache_output: bool = False
    counts_writes: bool = True
    recompute_last_token: bool = False
    # A write can be read by a request that is admitted once the writer's last chunk is scheduled,
    # by one admitted once its prefill has ended, or only by one that arrives after that.
    visibility: Literal["scheduled", "prefilled", "arrival"] = "prefilled"


class Rules(Protocol):
    """`resident` is how many leading tokens the cache has, up to the last breakpoint."""

    parameters: Parameters

    def breakpoints(self, request: Request) -> Sequence[Mark]:
        """The ends of the prefixes that the request stores, in order."""

    def read(
        self, request: Request, marks: Sequence[Mark], resident: int, ledger: Ledger, now_s: float
    ) -> int:
        """How many tokens the request reads. Changes nothing."""

    def why_unread(
        self, request: Request, marks: Sequence[Mark], resident: int, ledger: Ledger
    ) -> list[tuple[int, str]]:
        """(end, miss cause) for resident tokens that were not read. The first that covers wins."""

    def why_unstored(self, request: Request, depth: int) -> str:
        """The miss cause for a prefix that was sent before, but which the rules do not store."""

    def with_reply(self, request: Request) -> int:
        """How many tokens of prompt and reply `cache_output` keeps."""
