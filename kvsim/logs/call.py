"""One logged request, as every kind of log gives it."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from kvsim.pricing.rates import Usage
from kvsim.request import Request

if TYPE_CHECKING:
    from kvsim.logs.blocks import Prompt

# Assumed, where a log does not say: how long a reply takes to begin.
ANSWER_DELAY_S = 2.0
# What OpenAI's 24h retention typically lasts. 24 hours is only its ceiling.
RETAINED_S = 1800.0

Event = Literal["tool", "user", "interruption", "compaction"]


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
    # Where the log has no prompts: the call that this one follows, and what came between.
    previous: "Call | None" = None
    event: Event = "tool"
    new_blocks: int = 0
    new_positions: int = 0  # the same, with each run of tool calls or results as one
    thinks: bool = False
    client: str = ""  # conversations of one client and model may share a system prompt
    # Where it has them: a request body's hashes or a trace's ids, and the request made of them.
    prompt: "Prompt | None" = None
    token_blocks: tuple[list[Hashable], int] | None = None  # their ids, and their size
    system_tokens: int = 0  # of tools and system prompt, where token blocks come with that
    think_s: float | None = None  # since the reply before it ended
    request: Request | None = None


class Log(Struct):
    """The calls of one format. `shows` is what it tells of their prompts."""

    name: str
    shows: Literal["turns", "counters", "bodies", "hashes", "sizes", "totals"]
    calls: list[Call] = []
    dated: bool = True  # whether times count from 1970
    notes: list[str] = []
    unreadable: list[str] = []  # each such line's place and fault
    rejected: list[str] = []  # requests that the API would refuse


class Options(Struct, frozen=True):
    """What a user can tell the readers."""

    platform: str = "auto"
    columns: dict[str, str] = {}
    input_includes_cached: bool | None = None
    day_first: bool | None = None
