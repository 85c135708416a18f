"""Writes the benchmarks' traffic in every format that kvsim reads."""

import gzip
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import cache
from itertools import count
from pathlib import Path
from random import Random
from typing import Any

import msgspec

from benchmarks.traffic import Block, Turn

type Row = dict[str, Any]
type Writer = Callable[[list[Turn], Path], Path]
"""Writes the turns in an empty folder, and returns the path to give to kvsim."""

_CLAUDE, _GPT = "claude-sonnet-4-6", "gpt-5"


def _lines(rows: Iterable[Row], path: Path) -> Path:
    with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
        file.writelines(msgspec.json.encode(row) + b"\n" for row in rows)
    return path


def _each(row: Callable[[Turn], Row], name: str = "trace.jsonl") -> Writer:
    return lambda turns, folder: _lines(map(row, turns), folder / name)


def _sessions(turns: list[Turn]) -> Iterable[list[Turn]]:
    sessions = defaultdict(list)
    for turn in turns:
        sessions[turn.session].append(turn)
    return sessions.values()


def _iso(time_s: float) -> str:
    return datetime.fromtimestamp(1_780_000_000 + time_s, UTC).isoformat()


@cache
def _text(block: Block) -> str:
    return Random(block[0]).randbytes(2 * block[1]).hex(" ", 3)


def _ids(turn: Turn, size: int) -> list[int]:
    """An id for each `size` tokens, and one for the rest: the block that ends it, and where."""
    ids: list[int] = []
    end = 0
    for name, tokens in turn.blocks:
        first = name % 2**32 << 24
        ids += range(first + end // size, first + (end := end + tokens) // size)
    return ids + [first + (1 << 23) + end] * bool(end % size)


def _mooncake(turn: Turn, size: int = 512, ticks_per_s: int = 1000) -> Row:
    sizes = {"input_length": turn.tokens, "output_length": turn.output_tokens}
    return {"timestamp": round(turn.time_s * ticks_per_s, 3), **sizes, "hash_ids": _ids(turn, size)}


def _vllm(turn: Turn) -> Row:
    sizes = {"input_toks": turn.tokens, "output_toks": turn.output_tokens}
    return {**sizes, "arrival_time_ns": int(turn.time_s * 1e9), "hash_ids": _ids(turn, 16)}


def _native(turn: Turn, content: Callable[[Block], Row]) -> Row:
    system, *messages = (content(block) | {"tokens": block[1]} for block in turn.blocks)
    for message in messages[1::2]:
        message["role"] = "assistant"
    system["breakpoint"] = messages[-1]["breakpoint"] = True
    head = {"arrival_s": turn.time_s, "output_tokens": turn.output_tokens, "session": turn.session}
    return head | {"system": [system], "messages": messages}


def _token_ids(turn: Turn) -> Row:
    return {"arrival_s": turn.time_s, "output_tokens": 9, "token_ids": _ids(turn, 1)}


def _body(turn: Turn, model: str) -> Row:
    system, *rest = ([{"type": "text", "text": _text(block)}] for block in turn.blocks)
    messages = [{"role": ("user", "assistant")[n % 2], "content": c} for n, c in enumerate(rest)]
    if model == _GPT:
        body: Row = {"messages": [{"role": "system", "content": system}, *messages]}
    else:
        body = {"system": system, "messages": messages, "cache_control": {"type": "ephemeral"}}
    return {"timestamp": _iso(turn.time_s), "request": {"model": model, **body}}


def _counted(session: list[Turn]) -> Iterator[tuple[Turn, int]]:
    """Each turn, with what a cache of 5 minutes would read."""
    for before, turn in zip([None, *session], session, strict=False):
        warm = before and turn.time_s - before.time_s < 300
        yield turn, min(before.tokens, turn.tokens) if before and warm else turn.blocks[0][1]


def _claude_code(session: list[Turn]) -> Iterator[Row]:
    names, parent = (f"{session[0].session}-{n}" for n in count()), None
    for turn, read in _counted(session):
        usage = {"input_tokens": 0, "output_tokens": turn.output_tokens}
        usage |= {
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": turn.tokens - read,
        }
        reply = {"id": next(names), "model": _CLAUDE, "content": [{"type": "text"}], "usage": usage}
        for kind, message in (("user", {"content": "Go on."}), ("assistant", reply)):
            yield {
                **{"parentUuid": parent, "uuid": (parent := next(names)), "type": kind},
                **{
                    "sessionId": str(turn.session),
                    "timestamp": _iso(turn.time_s),
                    "message": message,
                },
            }


def _codex(session: list[Turn]) -> Iterator[Row]:
    yield {"timestamp": _iso(0), "type": "turn_context", "payload": {"model": _GPT}}
    for turn, read in _counted(session):
        usage = {"input_tokens": turn.tokens, "cached_input_tokens": read, "output_tokens": 9}
        counted = {"type": "token_count", "info": {"last_token_usage": usage}}
        for payload in ({"type": "user_message"}, counted):
            yield {"timestamp": _iso(turn.time_s), "type": "event_msg", "payload": payload}


def _weka(session: list[Turn]) -> Iterator[Row]:
    requests = [
        {"t": t.time_s, "type": "n", "model": _CLAUDE, "in": t.tokens, "hash_ids": _ids(t, 64)}
        | {"out": t.output_tokens}
        for t in session
    ]
    yield {"id": str(session[0].session), "block_size": 64, "requests": requests}


def _a_file_a_session(rows: Callable[[list[Turn]], Iterable[Row]], suffix: str) -> Writer:
    def write(turns: list[Turn], folder: Path) -> Path:
        for number, session in enumerate(_sessions(turns)):
            _lines(rows(session), folder / f"{number}{suffix}")
        return folder

    return write


def _csv(turns: list[Turn], folder: Path) -> Path:
    rows = [
        f"{_iso(turn.time_s)},{_CLAUDE},{turn.session},0,{turn.tokens - read},{read},9\n"
        for session in _sessions(turns)
        for turn, read in _counted(session)
    ]
    header = "time,model,session,uncached input,cache write,cache read,output\n"
    (path := folder / "usage.csv").write_text("".join([header, *rows]))
    return path


# Each format, and how many times fewer requests it is given, because each is that much larger.
FORMATS: dict[str, tuple[Writer, int]] = {
    "Mooncake": (_each(_mooncake), 1),
    "Mooncake, gzip": (_each(_mooncake, "trace.jsonl.gz"), 1),
    "Mooncake, unsorted": (lambda turns, folder: _each(_mooncake)(turns[::-1], folder), 1),
    "Bailian": (_each(lambda turn: _mooncake(turn, 16, 1) | {"parent_chat_id": -1}), 2),
    "vLLM": (_each(_vllm), 2),
    "native ids": (_each(lambda turn: _native(turn, lambda block: {"id": block[0]})), 1),
    "native text": (_each(lambda turn: _native(turn, lambda block: {"text": _text(block)})), 10),
    "native token ids": (_each(_token_ids), 25),
    "Claude Code": (_a_file_a_session(_claude_code, ".jsonl"), 1),
    "Codex": (_a_file_a_session(_codex, ".jsonl"), 1),
    "WEKA": (_a_file_a_session(_weka, ".json"), 2),
    "Anthropic bodies": (_each(lambda turn: _body(turn, _CLAUDE)), 10),
    "OpenAI bodies": (_each(lambda turn: _body(turn, _GPT)), 10),
    "CSV": (_csv, 1),
}
