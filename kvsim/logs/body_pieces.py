"""Cuts a request body into the pieces that its provider caches, in the provider's order."""

from collections.abc import Iterator
from typing import Any

import msgspec

from kvsim import presets
from kvsim.logs.blocks import Piece
from kvsim.request import MAX_BREAKPOINTS, NO_TTL, SHORT_TTL_S, Kind

Body = dict[str, Any]

_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_MEDIA = ("image", "image_url", "input_image", "input_file", "input_audio", "file")
_MEDIA_BYTES = 6000  # assumed: about 1,500 tokens
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["assistant", "reasoning"], "assistant"),
    **dict.fromkeys(["tool_use", "server_tool_use", "function_call", "function"], "tool_use"),
    **dict.fromkeys(["tool", "tool_result", "function_call_output"], "tool_result"),
}


def anthropic_pieces(body: Body, model: str) -> list[Piece]:
    messages = [(m.get("role"), _blocks(m.get("content"))) for m in body["messages"]]
    content = [block for _, blocks in messages for block in _with_inner(blocks)]
    effort = (body.get("output_config") or {}).get("effort")
    pieces = [_piece(f"tools[{i}]", "tool", t) for i, t in enumerate(body.get("tools") or ())]
    pieces += _parameters(
        speed=None if body.get("speed") == "standard" else body.get("speed"),
        citations=any((b.get("citations") or 0) == {"enabled": True} for b in content),
    )
    pieces += [
        _piece(f"system[{i}]", "system", b) for i, b in enumerate(_blocks(body.get("system")))
    ]
    pieces += _parameters(
        tool_choice=None
        if body.get("tool_choice") == {"type": "auto"}
        else body.get("tool_choice"),
        thinking=None if body.get("thinking") == {"type": "disabled"} else body.get("thinking"),
        effort=None if effort == "high" else effort,
        images=any(block.get("type") == "image" for block in content),
    )
    user_turns = [
        index
        for index, (role, blocks) in enumerate(messages)
        if role == "user" and all(block.get("type") != "tool_result" for block in blocks)
    ]
    stripped_before = user_turns[-1] if user_turns and presets.strips_thinking(model) else 0
    for index, (role, blocks) in enumerate(messages):
        for number, block in enumerate(blocks):
            if index >= stripped_before or not str(block.get("type")).endswith("thinking"):
                kind = _KINDS.get(block.get("type", "")) or _KINDS.get(role, "user")
                pieces.append(_piece(f"messages[{index}].content[{number}]", kind, block))
    return pieces


def anthropic_faults(body: Body, pieces: list[Piece], platform: str) -> Iterator[str]:
    """Why the API would answer 400."""
    ttls_s = [piece.ttl_s for piece in pieces if piece.ttl_s]
    if (automatic_s := ttl_of(body)) is not None:
        if platform == "bedrock":
            yield "Bedrock has no automatic caching; mark the last block instead"
        if pieces[-1].ttl_s not in (None, automatic_s):
            yield "automatic caching and the last block's marker have different TTLs"
        ttls_s += [automatic_s] * (pieces[-1].ttl_s is None)
    if len(ttls_s) > MAX_BREAKPOINTS:
        yield f"{len(ttls_s)} breakpoints, automatic or not; keep at most {MAX_BREAKPOINTS}"
    if ttls_s != sorted(ttls_s, reverse=True):
        yield "a 1h breakpoint follows a 5m one; put the longer TTL first"
    for piece in pieces:
        if piece.ttl_s and (not piece.content or b'"type":"thinking"' in piece.content[-20:]):
            yield f"{piece.label} is empty or a thinking block, which cannot be marked"


def openai_pieces(body: Body) -> list[Piece]:
    pieces = [_piece(f"tools[{i}]", "tool", t) for i, t in enumerate(body.get("tools") or ())]
    pieces += _parameters(
        prompt_cache_key=body.get("prompt_cache_key"),
        response_format=body.get("response_format") or (body.get("text") or {}).get("format"),
    )
    pieces += [_piece("instructions", "system", b) for b in _blocks(body.get("instructions"))]
    key = "messages" if "messages" in body else "input"
    items = [{"content": body[key]}] if isinstance(body[key], str) else body[key]
    for index, item in enumerate(items):
        kind = _KINDS.get(item.get("role") or item.get("type", ""), "user")
        if "content" not in item and "tool_calls" not in item:
            pieces.append(_piece(f"{key}[{index}]", kind, item))
        for number, block in enumerate(_blocks(item.get("content"))):
            pieces.append(_piece(f"{key}[{index}].content[{number}]", kind, block))
        for number, call in enumerate(item.get("tool_calls") or ()):
            pieces.append(_piece(f"{key}[{index}].tool_calls[{number}]", "tool_use", call))
    return pieces


def ttl_of(block: Body) -> float | None:
    if block.get("prompt_cache_breakpoint"):
        return NO_TTL
    marker = block.get("cache_control")
    return (3600.0 if marker.get("ttl") == "1h" else SHORT_TTL_S) if marker else None


def _blocks(content: Any) -> list[Body]:
    blocks = [content] if isinstance(content, str | dict) else content or ()
    return [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]


def _with_inner(blocks: list[Body]) -> list[Body]:
    """The blocks, and those inside tool results."""
    lists = [block["content"] for block in blocks if isinstance(block.get("content"), list)]
    return blocks + [inner for content in lists for inner in _blocks(content)]


def _unmarked(block: Body) -> Body:
    """The API reads a block's own keys by name. The order within its values reaches the model."""
    plain = {
        key: block[key] for key in sorted(block) if key not in _MARKERS and block[key] is not None
    }
    if block.get("type") == "tool_result":
        plain["content"] = [_unmarked(inner) for inner in _blocks(block.get("content"))]
    return plain


def _piece(label: str, kind: Kind, block: Body) -> Piece:
    parts = _with_inner([block])
    ttl_s = next(filter(None, map(ttl_of, parts)), None)
    if isinstance(block.get("text"), str):
        return Piece(label, kind, block["text"].encode(), ttl_s=ttl_s)
    content, ordered = (msgspec.json.encode(_unmarked(block), order=o) for o in (None, "sorted"))
    media = [
        p
        for p in parts
        if p.get("type") in _MEDIA or ("source" in p and p["source"].get("type") == "base64")
    ]
    size = None
    if media:
        size = max(1, len(content) + sum(_MEDIA_BYTES - len(msgspec.json.encode(p)) for p in media))
    return Piece(label, kind, content, ordered, size, ttl_s)


def _parameters(**values: Any) -> list[Piece]:
    return [
        Piece(name, "system", msgspec.json.encode([name, value], order="sorted"), size=0)
        for name, value in values.items()
        if value
    ]
