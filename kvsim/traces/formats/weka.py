"""WEKA's agent traces: one JSON object for each session, with ids that are its own."""

from collections.abc import Hashable, Iterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from kvsim.traces.logs.call import ANSWER_DELAY_S, Call, Log
from kvsim.traces.logs.counters import Count
from kvsim.traces.reader import Keys, LogReader, Options
from kvsim.traces.rows import read_rows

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


class Reader(LogReader):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.log = Log("WEKA", "hashes")

    @staticmethod
    def recognises(keys: Keys) -> bool:
        return "requests" in keys and bool(keys.keys() & {"block_size", "hash_id_scope"})

    def read(self, path: str, texts: Iterator[bytes]) -> None:
        """A row is a whole session, which is too much to leave out for one fault."""
        for session in read_rows(path, texts, _Session, lambda row, _: row):
            self._add(path, session, session, session.id, 0.0)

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
                keys[0] = (path, session.id, keys[0])  # which sets the whole prompt apart
            call.token_blocks = (keys, session.block_size)
            self.log.calls.append(call)
