"""WEKA's agent traces: one JSON object for each session, with ids that are its own."""

from collections.abc import Hashable
from io import BufferedReader
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from kvsim.logs.call import ANSWER_DELAY_S, Call, Log, Options
from kvsim.logs.counters import Count
from kvsim.logs.lines import read_whole
from kvsim.schema_errors import explain

type _Seconds = Annotated[float, Meta(ge=0, le=1e10)]


class _Entry(Struct, gc=False):
    t: _Seconds
    type: str = "n"
    model: str | None = None
    prompt: Count = msgspec.field(default=None, name="in")
    out: Count = None
    hash_ids: list[int] = []
    think_time: float | None = None
    ttft: _Seconds | None = None
    api_time: _Seconds | None = None
    agent_id: str = ""
    tool_tokens: Count = None
    system_tokens: Count = None
    requests: list[_Entry] = []


class _Session(Struct):
    id: str
    block_size: Annotated[int, Meta(ge=1)]
    requests: list[_Entry]
    hash_id_scope: str = "local"
    tool_tokens: Count = None
    system_tokens: Count = None


class WekaReader:
    def __init__(self, options: Options) -> None:
        self.log = Log("WEKA", "hashes")

    def read(self, path: str, file: BufferedReader) -> None:
        try:
            session = msgspec.json.decode(read_whole(file), type=_Session, strict=False)
            self._add(path, session, session, session.id, 0.0)
        except msgspec.ValidationError as error:
            raise ValueError(explain(error, _Session)) from None
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"{error}; a WEKA trace is one JSON object") from None

    def finish(self) -> Log:
        return self.log

    def _add(
        self, path: str, session: _Session, agent: _Session | _Entry, name: str, zero_s: float
    ) -> None:
        system_tokens = (agent.tool_tokens or 0) + (agent.system_tokens or 0)
        for number, entry in enumerate(agent.requests, 1):
            start_s = zero_s + entry.t
            if entry.type == "subagent":
                self._add(path, session, entry, f"{name} {entry.agent_id}", start_s)
                continue
            tokens, delay_s = entry.prompt or 0, entry.ttft or ANSWER_DELAY_S
            answer_s = start_s + min(delay_s, entry.api_time or delay_s)
            call = Call(
                path, number, entry.model, name, start_s, answer_s, tokens, entry.out or 0, None
            )
            call.subagent, call.think_s = name != session.id, entry.think_time
            call.system_tokens = system_tokens - system_tokens % session.block_size
            keys: list[Hashable] = [*entry.hash_ids[: tokens // session.block_size]]
            if keys and session.hash_id_scope == "local":
                keys[0] = (path, keys[0])  # which sets the whole prompt apart from other files'
            call.token_blocks = (keys, session.block_size)
            self.log.calls.append(call)
