"""Codex's rollouts: counters after each request, among the turns."""

from datetime import datetime
from typing import IO

from msgspec import Struct
from msgspec.json import Decoder

from kvsim.logs.call import ANSWER_DELAY_S, Call, Event, Log, Options
from kvsim.logs.counters import Count
from kvsim.logs.lines import decoded_lines
from kvsim.pricing.rates import Usage


class _Counters(Struct, frozen=True, gc=False):
    input_tokens: Count = None
    cached_input_tokens: Count = None
    cache_write_input_tokens: Count = None
    output_tokens: Count = None


class _Info(Struct, frozen=True, gc=False):
    last_token_usage: _Counters | None = None
    total_token_usage: _Counters | None = None


class _Payload(Struct, gc=False):
    type: str | None = None
    id: str | None = None
    model: str | None = None
    cli_version: str | None = None
    info: _Info | None = None


class _Line(Struct, gc=False):
    type: str = ""
    timestamp: datetime | None = None
    payload: _Payload | None = None


class CodexReader:
    def __init__(self, options: Options) -> None:
        self.log = Log("Codex", "turns")
        # Counters are logged again with rate limits, and a fork copies its parent's.
        self._calls: dict[_Info, Call] = {}

    def read(self, path: str, file: IO[bytes]) -> None:
        session, model, client, previous = path, None, "", None
        input_s = start_s = None
        event: Event = "user"
        for number, line in decoded_lines(
            path, file, Decoder(_Line, strict=False).decode, self.log.unreadable
        ):
            if not (payload := line.payload) or not line.timestamp:
                continue
            time_s, kind = line.timestamp.timestamp(), payload.type or line.type
            if kind == "session_meta":
                session, client = payload.id or path, f"codex {payload.cli_version}"
            elif kind == "turn_context":
                model = payload.model or model
            elif kind in ("compacted", "context_compacted"):
                event = "compaction"
            elif kind == "user_message":
                input_s, start_s, event = time_s, None, "user" if event == "tool" else event
            elif kind.endswith("_output"):
                input_s = time_s
            elif kind == "reasoning" or kind == "agent_message" or kind.endswith("_call"):
                start_s = start_s or input_s  # the reply has begun
            elif (info := payload.info) and (last := info.last_token_usage) and last.input_tokens:
                if info not in self._calls:
                    read, written = (
                        last.cached_input_tokens or 0,
                        last.cache_write_input_tokens or 0,
                    )
                    plain = max(0, last.input_tokens - read - written)
                    usage = Usage(plain, written, 0, read, last.output_tokens or 0)
                    start_s = start_s or input_s or time_s
                    times_s = (start_s, min(time_s, start_s + ANSWER_DELAY_S))
                    self._calls[info] = Call(
                        path, number, model, session, *times_s, usage.prompt, usage.output, usage,
                        previous=previous, event=event, client=client,
                    )  # fmt: skip
                    start_s, event = None, "tool"
                previous = self._calls[info]

    def finish(self) -> Log:
        self.log.calls = list(self._calls.values())
        return self.log
