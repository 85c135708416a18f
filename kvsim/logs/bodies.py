"""Logged request bodies of Anthropic's and OpenAI's APIs, with or without their usage."""

from datetime import datetime
from typing import IO, Any

import msgspec
from msgspec import Struct

from kvsim.logs.blocks import BlockTree, Prompt
from kvsim.logs.body_pieces import Body, anthropic_faults, anthropic_pieces, openai_pieces, ttl_of
from kvsim.logs.call import ANSWER_DELAY_S, RETAINED_S, Call, Log, Options
from kvsim.logs.counters import AnyUsage
from kvsim.logs.lines import decoded_lines, epoch_s

_UNDATED_GAP_S = 10.0


class _Response(Struct):
    usage: AnyUsage | None = None
    model: str | None = None


class _Row(Struct):
    request: Body | None = None
    response: _Response | None = None
    usage: AnyUsage | None = None
    model: str | None = None
    timestamp: str | float | None = None
    session: str | int | None = None
    workspace: str | int | None = None


class BodyReader:
    def __init__(self, options: Options) -> None:
        self.log = Log("request bodies", "bodies", dated=False)
        self.tree = BlockTree()
        self._platform = options.platform
        self._last_s = 0.0
        self._undated = 0

    def read(self, path: str, file: IO[bytes]) -> None:
        for number, data in decoded_lines(path, file, msgspec.json.decode, self.log.unreadable):
            try:
                row = msgspec.convert(data, _Row, strict=False)
                self._add(path, number, row, row.request or data.get("body") or data)
            except (msgspec.ValidationError, ValueError) as error:
                self.log.unreadable.append(f"{path}:{number}: {error}")
            except (AttributeError, LookupError, TypeError):
                self.log.unreadable.append(f"{path}:{number}: not a request body with messages")

    def finish(self) -> Log:
        calls = self.log.calls
        for call in sorted(calls, key=lambda call: call.prompt_tokens or 10**12):
            assert call.prompt
            self.tree.estimate(call.prompt.last, call.prompt_tokens)
            call.prompt_tokens = call.prompt_tokens or call.prompt.last.end
            call.prompt.ends = self.tree.ends
        self.log.notes.append(
            "Token counts within a prompt are estimates, from its blocks' sizes. "
            + ("So are the totals of requests without usage." * any(not c.usage for c in calls))
        )
        if self._undated:
            self.log.notes.append(
                f"{self._undated:,} requests have no timestamp, and are assumed to come "
                f"{_UNDATED_GAP_S:.0f} s after the one before."
            )
        return self.log

    def _add(self, path: str, number: int, row: _Row, body: Body) -> None:
        response = row.response or _Response()
        model = row.model or response.model or msgspec.convert(body, _Response).model
        counters = row.usage or response.usage
        usage = counters.counters() if counters else None
        usage = usage if usage and usage.prompt else None
        prompt = self._prompt(f"{path}:{number}", body, model or "", bool(usage))
        if prompt is None:
            return
        start_s = self._last_s = self._start_s(row.timestamp)
        # With usage, the timestamp may be the response's, so only a tie shows an overlap.
        answer_s = start_s + (1e-3 if usage else ANSWER_DELAY_S)
        session, workspace = (None if n is None else str(n) for n in (row.session, row.workspace))
        if self._platform in ("bedrock", "vertex"):
            workspace = None  # there the whole organisation shares a cache
        sizes = (usage.prompt, usage.output) if usage else (0, 0)
        call = Call(path, number, model, session, start_s, answer_s, *sizes, usage, workspace)
        call.prompt = prompt
        self.log.calls.append(call)

    def _prompt(self, place: str, body: Body, model: str, answered: bool) -> Prompt | None:
        if "claude" in model.lower() or "system" in body or "anthropic_version" in body:
            pieces = anthropic_pieces(body, model)
            platform = "bedrock" if "anthropic.claude" in model else self._platform
            faults = [] if answered else list(anthropic_faults(body, pieces, platform))
            self.log.rejected += [f"{place}: {fault}" for fault in faults]
            if faults:
                return None
            blocks = list(self.tree.add(pieces, inside=False))
            marks = [(b, p.ttl_s) for b, p in zip(blocks, pieces, strict=True) if p.ttl_s]
            if (ttl_s := ttl_of(body)) and not pieces[-1].ttl_s:
                marks.append((blocks[-1], ttl_s))
            return Prompt(blocks[-1], marks, "anthropic", False)
        pieces = openai_pieces(body)
        blocks = list(self.tree.add(pieces, inside=True))
        marks = [(b, p.ttl_s) for b, p in zip(blocks, pieces, strict=True) if p.ttl_s]
        options: dict[str, Any] = body.get("prompt_cache_options") or {}
        retention_s = RETAINED_S if body.get("prompt_cache_retention") == "24h" else None
        return Prompt(blocks[-1], marks, "openai", options.get("mode") != "explicit", retention_s)

    def _start_s(self, timestamp: str | float | None) -> float:
        if timestamp is None:
            self._undated += 1
            return self._last_s + _UNDATED_GAP_S
        if isinstance(timestamp, str):
            numeric = timestamp.replace(".", "", 1).isdigit()
            start_s = epoch_s(float(timestamp) if numeric else datetime.fromisoformat(timestamp))
        else:
            start_s = epoch_s(timestamp)
        self.log.dated |= start_s > 1e9
        return start_s
