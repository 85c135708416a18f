"""Claude Code's transcripts. They have counters and the order of turns, but no system prompt."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import Raw, Struct, structs
from msgspec.json import decode

from kvsim.traces.logs.call import ANSWER_DELAY_S, Call, Event, Log
from kvsim.traces.logs.counters import AnthropicUsage
from kvsim.traces.logs.times import epoch_s
from kvsim.traces.reader import Keys, LogReader, Options

_LONGEST_WAIT_S = 600.0  # for a reply; a request that seems older was sent again later


class _Block(Struct, gc=False):
    type: str = ""


class _Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    content: list[_Block] | str | None = None
    usage: AnthropicUsage | None = None


class _Nested(Struct, rename="camel", gc=False):
    """A subagent's progress has one of its lines, and its result has its last request's usage.

    Other tools use the same keys for other things, so they are read only when they are there.
    """

    agent_id: Raw = Raw()
    message: Raw = Raw()
    usage: Raw = Raw()


class _Line(Struct, rename="camel", gc=False):
    type: str = ""
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    timestamp: str | float | None = None
    session_id: str | None = None
    version: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    message: _Message | str | None = None
    data: _Nested | str | list[Raw] | float | bool | None = None
    tool_use_result: _Nested | str | list[Raw] | float | bool | None = None


class _Context(Struct, frozen=True, gc=False):
    """What the lines from a conversation's root down to one line say about the next request."""

    call: Call | None = None
    input_s: float | None = None  # when the user or a tool last added something
    event: Event = "tool"
    blocks: int = 0
    positions: int = 0
    last_kind: str = ""


_ROOT = _Context()
_TOOL_KINDS = ("tool_use", "tool_result")


class Reader(LogReader):
    """A request is known by its message id, in whichever lines and files it is repeated."""

    row_type = _Line

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.log = Log("Claude Code", "turns")
        self._calls: dict[str, Call] = {}
        self._progress: list[tuple[str, int, _Line, bytes]] = []
        self._results: list[Call] = []

    @staticmethod
    def recognises(keys: Keys) -> bool:
        if keys.keys() & {"parentUuid", "leafUuid", "isSidechain"}:
            return True
        typed = bytes(keys.get("type", b"")) in (b'"file-history-snapshot"', b'"assistant"')
        return (typed or "sessionId" in keys) and not keys.keys() & {"request", "messages"}

    def read(self, path: str, texts: Iterator[bytes]) -> None:
        self._contexts: dict[str | None, _Context] = {}  # by line, within one file
        super().read(path, texts)

    def add(self, line: _Line, number: int) -> None:
        path, contexts = self.path, self._contexts
        context = contexts.get(line.parent_uuid or line.logical_parent_uuid, _ROOT)
        try:
            if line.type == "assistant":
                context = self._reply(path, number, line, context)
            elif line.type == "user":
                context = _after_input(line, context)
                if isinstance(result := line.tool_use_result, _Nested) and result.usage:
                    self._add_result(path, number, line, result)
            elif line.subtype == "compact_boundary":
                context = _Context(context.call, context.input_s, "compaction")
            elif isinstance(line.data, _Nested) and line.data.message:
                self._add_progress(path, number, line, line.data)
        finally:  # a bad line does not cut its conversation in two
            if line.uuid:
                contexts[line.uuid] = context

    def finish(self) -> Log:
        """Add the requests of subagents whose own files are missing."""
        contexts: dict[bytes, _Context] = {}
        for path, number, line, agent in self._progress:
            contexts[agent] = self._reply(path, number, line, contexts.get(agent, _ROOT))
        calls = self.log.calls = list(self._calls.values())
        seen = {_prompt_counters(call) for call in calls} if self._results else set()
        for call in self._results:
            if _prompt_counters(call) not in seen:
                seen.add(_prompt_counters(call))
                calls.append(call)
        self.log.notes.append(
            "Claude Code logs neither its background requests nor every output token, so the "
            "bill is a lower bound. On a subscription it is what the API would have charged."
        )
        return self.log

    def _reply(self, path: str, number: int, line: _Line, context: _Context) -> _Context:
        message = line.message
        if not isinstance(message, _Message) or not message.usage or message.model == "<synthetic>":
            return context
        call = self._calls.get(name := message.id or line.uuid or f"{path}:{number}")
        if call is None:
            usage, answer_s = message.usage.counters(), epoch_s(line.timestamp)
            start_s = context.input_s or 0.0
            if not answer_s - _LONGEST_WAIT_S <= start_s <= answer_s:
                start_s = max(0.0, answer_s - ANSWER_DELAY_S)
            # The line is written when its first block is complete, which is long after it began.
            answer_s = min(answer_s, start_s + ANSWER_DELAY_S)
            call = self._calls[name] = Call(
                path, number, message.model, line.session_id, start_s, answer_s, usage.prompt,
                usage.output, usage, None, bool(line.is_sidechain), 1, message.usage.service,
                context.call, context.event, context.blocks, context.positions, False,
                line.version or "",
            )  # fmt: skip
        elif (message.usage.output_tokens or 0) > call.output_tokens:
            assert call.usage and message.usage.output_tokens
            call.output_tokens = message.usage.output_tokens
            call.usage = structs.replace(call.usage, output=call.output_tokens)
        if context.call is not call:
            context = _Context(call)
        call.service = (
            message.usage.service if message.usage.speed else call.service
        )  # on its last line
        for block in message.content if isinstance(message.content, list) else ():
            call.thinks = call.thinks or block.type.endswith("thinking")
            context = _with_block(context, block.type, context.input_s, context.event)
        return context

    def _add_progress(self, path: str, number: int, outer: _Line, data: _Nested) -> None:
        with suppress(ValueError):
            if (line := decode(data.message, type=_Line, strict=False)).type == "assistant":
                line.session_id, line.is_sidechain = outer.session_id, True
                line.timestamp = epoch_s(line.timestamp or outer.timestamp)
                self._progress.append((path, number, line, bytes(data.agent_id)))

    def _add_result(self, path: str, number: int, outer: _Line, result: _Nested) -> None:
        with suppress(ValueError):
            usage = decode(result.usage, type=AnthropicUsage).counters()
            if usage.prompt:
                time_s = epoch_s(outer.timestamp)
                sizes = (usage.prompt, usage.output, usage)
                self._results.append(
                    Call(
                        path, number, None, outer.session_id, time_s, time_s, *sizes, subagent=True
                    )
                )


def _after_input(line: _Line, context: _Context) -> _Context:
    content = line.message.content if isinstance(line.message, _Message) else None
    input_s = epoch_s(line.timestamp) if line.timestamp else context.input_s
    for kind in [block.type for block in content] if isinstance(content, list) else ["text"]:
        event = context.event
        if event == "tool" and kind != "tool_result" and not line.is_meta:
            event = "interruption" if context.last_kind == "tool_result" else "user"
        context = _with_block(context, kind, input_s, event)
    return context


def _with_block(context: _Context, kind: str, input_s: float | None, event: Event) -> _Context:
    positions = context.positions + (kind != context.last_kind or kind not in _TOOL_KINDS)
    return _Context(context.call, input_s, event, context.blocks + 1, positions, kind)


def _prompt_counters(call: Call) -> tuple[int, int, int]:
    assert call.usage
    return call.usage.input, call.usage.read, call.prompt_tokens
