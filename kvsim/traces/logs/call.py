"""One logged request, as every kind of log gives it."""

from collections.abc import Hashable
from typing import Literal

from msgspec import Struct

from kvsim.pricing.rates import Usage
from kvsim.request import Request
lazy from kvsim.traces.logs.blocks import Prompt

# Assumed, where a log does not say: how long a reply takes to begin.
ANSWER_DELAY_S = 2.0
_MOST_UNREADABLE = 100_000

type Event = Literal["tool", "user", "interruption", "compaction"]


class Call(Struct, gc=False, eq=False):
    file: str
    line: int
    model: str | None
    session: str | None
    start_s: float
    answer_s: float  # when its reply began, and others could read what it wrote
    prompt_tokens: int
    output_tokens: int
    usage: Usage | None  # the provider's counters, where the log has them
    workspace: str | None = None
    subagent: bool = False
    requests: int = 1  # more in a row of totals
    service: str | None = None  # its tier, which may have its own prices: "batch", "fast", ...
    # Where the log has no prompts: the call that this one follows, and what came between.
    previous: Call | None = None
    event: Event = "tool"
    new_blocks: int = 0
    new_positions: int = 0  # the same, with each run of tool calls or results as one
    thinks: bool = False
    client: str = ""  # conversations of one client and model may share a system prompt
    # Where it has them: a request body's hashes or a trace's ids, and the request made of them.
    prompt: Prompt | None = None
    token_blocks: tuple[list[Hashable], int] | None = None  # their ids, and their size
    system_tokens: int = 0  # of tools and system prompt, where token blocks come with that
    think_s: float | None = None  # since the reply before it ended
    request: Request | None = None


class Log(Struct):
    """The calls of one format. `shows` is what it tells of their prompts."""

    name: str
    shows: Literal["turns", "counters", "bodies", "hashes", "sizes", "totals"]
    calls: list[Call] = []
    notes: list[str] = []
    assumed: list[str] = []  # notes on how its files were read, which hold for a replay too
    unreadable: list[str] = []  # each such line's place and fault
    rejected: list[str] = []  # requests that the API would refuse

    def skip(self, path: str, line: int, fault: str) -> None:
        self.unreadable.append(f"{path}:{line}: {fault}")
        if len(self.unreadable) > _MOST_UNREADABLE:
            raise ValueError(
                f"over {_MOST_UNREADABLE:,} lines cannot be read, the first being "
                f"{self.unreadable[0]}; correct or remove them"
            )
