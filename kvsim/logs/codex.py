"""Codex's rollouts: counters after each request, among the turns."""

from io import BufferedReader

from msgspec import Struct
from msgspec.json import Decoder

from kvsim.logs.call import ANSWER_DELAY_S, Call, Event, Log, Options
from kvsim.logs.counters import Count, from_total
from kvsim.logs.lines import read_lines
from kvsim.logs.times import epoch_s


class _Counters(Struct, frozen=True, gc=False):
    input_tokens: Count = None
    cached_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    output_tokens: Count = None
    reasoning_output_tokens: Count = None


class _Totals(Struct, frozen=True, gc=False):
    """A long session's pass any one request's limit."""

    input_tokens: int | None = None
    cached_input_tokens: int | None = None
    output_tokens: int | None = None


class _Info(Struct, frozen=True, gc=False):
    last_token_usage: _Counters | None = None
    total_token_usage: _Totals | None = None


class _Payload(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    model: str | None = None
    cli_version: str | None = None
    info: _Info | None = None


class _Line(Struct, gc=False):
    type: str = ""
    timestamp: str | float | None = None
    payload: _Payload | None = None


class CodexReader:
    def __init__(self, options: Options) -> None:
        self.log = Log("Codex", "turns")
        # Counters are logged again with rate limits, and a fork copies its parent's.
        self._calls: dict[_Info, Call] = {}
        self._decode = Decoder(_Line, strict=False).decode

    def read(self, path: str, file: BufferedReader) -> None:
        read_lines(path, file, self.log, self._decode, _Rollout(path, self._calls, path).add)

    def finish(self) -> Log:
        self.log.calls = list(self._calls.values())
        return self.log


class _Rollout(Struct):
    """What one file's lines so far say about its next request."""

    path: str
    calls: dict[_Info, Call]
    session: str
    model: str | None = None
    client: str = ""
    previous: Call | None = None
    event: Event = "user"
    input_s: float | None = None  # when the user or a tool last added something
    start_s: float | None = None

    def add(self, number: int, line: _Line) -> None:
        if not (payload := line.payload):
            return
        kind, info = payload.type or line.type, payload.info
        if kind == "session_meta":
            self.session, self.client = payload.id or self.path, f"codex {payload.cli_version}"
        elif kind == "turn_context":
            self.model = payload.model or self.model
        elif kind in ("compacted", "context_compacted"):
            self.event = "compaction"
        elif kind == "user_message":
            self.input_s, self.start_s = epoch_s(line.timestamp), None
            self.event = "user" if self.event == "tool" else self.event
        elif kind.endswith("_output"):
            self.input_s = epoch_s(line.timestamp)
        elif kind == "reasoning" or kind == "agent_message" or kind.endswith("_call"):
            self.start_s = self.start_s or self.input_s  # the reply has begun
        elif info and (last := info.last_token_usage) and last.input_tokens:
            if info not in self.calls:
                self.calls[info] = self._call(number, last, epoch_s(line.timestamp))
                self.start_s, self.event = None, "tool"
            self.previous = self.calls[info]

    def _call(self, number: int, last: _Counters, time_s: float) -> Call:
        cached = (last.cached_input_tokens, last.cache_write_input_tokens)
        usage = from_total(last.input_tokens, *cached, last.output_tokens)
        start_s = min(self.start_s or self.input_s or time_s, time_s)
        times_s = (start_s, min(time_s, start_s + ANSWER_DELAY_S))
        return Call(
            self.path, number, self.model, self.session, *times_s, usage.prompt, usage.output,
            usage, previous=self.previous, event=self.event, client=self.client,
            thinks=bool(last.reasoning_output_tokens),
        )  # fmt: skip
