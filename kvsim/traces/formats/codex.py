"""Codex's rollouts: counters after each request, among the turns."""

from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from kvsim.traces.logs.call import ANSWER_DELAY_S, Call, Event, Log
from kvsim.traces.logs.counters import Count, from_total
from kvsim.traces.logs.times import epoch_s
from kvsim.traces.reader import Keys, LogReader, Options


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


class Reader(LogReader):
    row_type = _Line

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.log = Log("Codex", "turns")
        # Counters are logged again with rate limits, and a fork copies its parent's.
        self.calls: dict[_Info, Call] = {}

    @staticmethod
    def recognises(keys: Keys) -> bool:
        kinds = (b'"session_meta"', b'"event_msg"', b'"turn_context"', b'"response_item"')
        return bytes(keys.get("type", b"")) in kinds

    def read(self, path: str, texts: Iterator[bytes]) -> None:
        # What the file's lines so far say about its next request.
        self.session, self.client = Path(path).stem, ""
        self.model: str | None = None
        self.previous: Call | None = None
        self.event: Event = "user"
        self.input_s: float | None = None  # when the user or a tool last added something
        self.start_s: float | None = None
        super().read(path, texts)

    def add(self, line: _Line, number: int) -> None:
        if not (payload := line.payload):
            return
        kind, info = payload.type or line.type, payload.info
        if kind == "session_meta":
            self.session, self.client = payload.id or self.session, f"codex {payload.cli_version}"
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
                self.log.calls.append(self.calls[info])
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
