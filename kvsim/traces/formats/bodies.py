"""Logged request bodies of Anthropic's and OpenAI's APIs, with or without their usage."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from kvsim import presets
from kvsim.traces.logs.blocks import BlockTree, Prompt
from kvsim.traces.logs.body_pieces import (
    Body,
    anthropic_faults,
    anthropic_pieces,
    last_markable,
    openai_pieces,
    ttl_of,
)
from kvsim.traces.logs.call import ANSWER_DELAY_S, Call, Log
from kvsim.traces.logs.counters import AnyUsage
from kvsim.traces.logs.times import epoch_s
from kvsim.traces.reader import Keys, LogReader, Options

_UNDATED_GAP_S = 10.0


class _Response(Struct):
    usage: AnyUsage | None = None
    model: str | None = None
    service_tier: str | None = None


class _Row(Struct):
    request: Body | None = None
    response: _Response | None = None
    usage: AnyUsage | None = None
    model: str | None = None
    timestamp: str | float | None = None
    session: str | int | None = None
    workspace: str | int | None = None


class Reader(LogReader):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.log = Log("request bodies", "bodies")
        self.tree = BlockTree()
        self._last_s = 0.0
        self._undated = self._continued = 0

    @staticmethod
    def recognises(keys: Keys) -> bool:
        wrapped = any(re.match(rb"\{", keys.get(key, b"")) for key in ("request", "body"))
        return wrapped or bool(keys.keys() & {"messages", "input", "instructions", "system"})

    def add(self, data: Any, number: int) -> None:
        row = msgspec.convert(data, _Row, strict=False)
        try:
            self._add(self.path, number, row, row.request or data.get("body") or data)
        except AttributeError, LookupError, TypeError:
            raise ValueError("not a request body with messages") from None

    def finish(self) -> Log:
        calls = self.log.calls
        for call in sorted(calls, key=lambda call: call.prompt_tokens or 10**12):
            assert call.prompt
            self.tree.estimate(call.prompt.last, call.prompt_tokens)
            call.prompt_tokens = call.prompt_tokens or call.prompt.last.end
            call.prompt.ends = self.tree.ends
        self.log.notes.append(
            "Token counts within a prompt are estimates, from its blocks' sizes."
            + " So are the totals of requests without usage." * any(not c.usage for c in calls)
        )
        if self._continued:
            self.log.notes.append(
                f"{self._continued:,} requests continue a history that OpenAI stores. The log "
                "lacks it, so the causes and what-ifs do not hold for them."
            )
        if self._undated:
            self.log.notes.append(
                f"{self._undated:,} requests have no timestamp, and are assumed to come "
                f"{_UNDATED_GAP_S:.0f} s after the one before."
            )
        return self.log

    def _add(self, path: str, number: int, row: _Row, body: Body) -> None:
        response, asked = row.response or _Response(), msgspec.convert(body, _Response)
        model = row.model or response.model or asked.model
        start_s = self._last_s + _UNDATED_GAP_S if row.timestamp is None else epoch_s(row.timestamp)
        counters = row.usage or response.usage
        usage = counters.counters() if counters else None
        usage = usage if usage and usage.prompt else None
        prompt = self._prompt(f"{path}:{number}", body, model or "", bool(usage))
        if prompt is None:
            return
        self._last_s = start_s
        self._undated += row.timestamp is None
        self._continued += bool(body.get("previous_response_id") or body.get("conversation"))
        # With usage, the timestamp may be the response's, so only a tie shows an overlap.
        answer_s = start_s + (1e-3 if usage else ANSWER_DELAY_S)
        session, workspace = (None if n is None else str(n) for n in (row.session, row.workspace))
        workspace = self.options.cache_owner(workspace, model)
        sizes = (usage.prompt, usage.output) if usage else (0, 0)
        call = Call(path, number, model, session, start_s, answer_s, *sizes, usage, workspace)
        call.prompt = prompt
        call.service = (
            (counters.service if counters else None) or response.service_tier or asked.service_tier
        )
        self.log.calls.append(call)

    def _prompt(self, place: str, body: Body, model: str, answered: bool) -> Prompt | None:
        if "claude" in model.lower() or "system" in body or "anthropic_version" in body:
            pieces = anthropic_pieces(body, model)
            bedrock = presets.platform_of(model, self.options.platform) == "bedrock"
            legacy = bedrock and presets.model_is("legacy_bedrock", model)
            faults = [] if answered else list(anthropic_faults(body, pieces, legacy))
            self.log.rejected += [f"{place}: {fault}" for fault in faults]
            if faults:
                return None
            blocks = list(self.tree.add(pieces, inside=False))
            marks = [(b, p.ttl_s) for b, p in zip(blocks, pieces, strict=True) if p.ttl_s]
            if (ttl_s := ttl_of(body)) and not pieces[last := last_markable(pieces)].ttl_s:
                marks.append((blocks[last], ttl_s))
            return Prompt(blocks[-1], marks, "anthropic", False)
        pieces = openai_pieces(body, model)
        blocks = list(self.tree.add(pieces, inside=True))
        marks = [(b, p.ttl_s) for b, p in zip(blocks, pieces, strict=True) if p.ttl_s]
        options: dict[str, Any] = body.get("prompt_cache_options") or {}
        retention = body.get("prompt_cache_retention")
        return Prompt(blocks[-1], marks, "openai", options.get("mode") != "explicit", retention)
