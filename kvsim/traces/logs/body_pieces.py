"""Cuts a request body into the pieces that its provider caches, in the provider's order."""

from collections.abc import Iterator
from typing import Any

from msgspec.json import encode

from kvsim import presets
from kvsim.request import NO_TTL, SHORT_TTL_S, Kind
from kvsim.rules.breakpoints import breakpoint_faults
from kvsim.traces.logs.blocks import Piece

type Body = dict[str, Any]

_MARKERS = ("cache_control", "prompt_cache_breakpoint")
_MEDIA = ("image", "image_url", "input_image", "input_file", "input_audio", "file")
_MEDIA_BYTES = 6000  # assumed: about 1,500 tokens
# A parameter with one of these values is as good as left out.
_DEFAULTS = ("auto", "default", "standard", *({"type": t} for t in ("auto", "disabled", "text")))
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["assistant", "reasoning"], "assistant"),
    **dict.fromkeys(["tool_use", "server_tool_use", "function"], "tool_use"),
    **dict.fromkeys(["function_call", "custom_tool_call"], "tool_use"),
    **dict.fromkeys(["tool", "tool_result"], "tool_result"),
    **dict.fromkeys(["function_call_output", "custom_tool_call_output"], "tool_result"),
}


def anthropic_pieces(body: Body, model: str) -> list[Piece]:
    # A gateway takes Claude's tool calls in OpenAI's form.
    messages = [
        (m.get("role"), _blocks(m.get("content")) + _blocks(m.get("tool_calls")))
        for m in body["messages"]
    ]
    content = [block for _, blocks in messages for block in _with_inner(blocks)]
    output = body.get("output_config") or {}
    # Deferred tools are in no prefix, and those for the web come with the system prompt.
    tools = [(i, t) for i, t in enumerate(body.get("tools") or ()) if not t.get("defer_loading")]
    tools.sort(key=lambda pair: str(pair[1].get("type")).startswith("web_"))
    pieces = [_piece(f"tools[{index}]", "tool", tool) for index, tool in tools]
    pieces += _parameters(
        speed=body.get("speed"),
        citations=any(block.get("citations") == {"enabled": True} for block in content),
        output_format=output.get("format") or body.get("output_format"),
    )
    pieces += [
        _piece(f"system[{i}]", "system", b) for i, b in enumerate(_blocks(body.get("system")))
    ]
    pieces += _parameters(
        tool_choice=body.get("tool_choice"),
        thinking=body.get("thinking"),
        effort=None if output.get("effort") == "high" else output.get("effort"),
        images=any(block.get("type") == "image" for block in content),
    )
    user_turns = [
        index
        for index, (role, blocks) in enumerate(messages)
        if role == "user" and all(block.get("type") != "tool_result" for block in blocks)
    ]
    stripped_before = user_turns[-1] if user_turns and _strips(model) else 0
    for index, (role, blocks) in enumerate(messages):
        for number, block in enumerate(blocks):
            if index >= stripped_before or not str(block.get("type")).endswith("thinking"):
                kind = _KINDS.get(block.get("type", "")) or _KINDS.get(role, "user")
                pieces.append(_piece(f"messages[{index}].content[{number}]", kind, block))
    return pieces


def last_markable(pieces: list[Piece]) -> int:
    """Where automatic caching puts its breakpoint."""
    return next((i for i in reversed(range(len(pieces))) if pieces[i].markable), -1)


def anthropic_faults(body: Body, pieces: list[Piece], legacy_bedrock: bool) -> Iterator[str]:
    """Why the API would answer 400."""
    ttls_s = [piece.ttl_s for piece in pieces if piece.ttl_s]
    if (automatic_s := ttl_of(body)) is not None:
        if legacy_bedrock:
            yield "Bedrock has no automatic caching for this model; mark the last block instead"
        marked_s = pieces[last_markable(pieces)].ttl_s
        if marked_s not in (None, automatic_s):
            yield "automatic caching and the last block's marker have different TTLs"
        ttls_s += [automatic_s] * (marked_s is None)
    yield from breakpoint_faults(ttls_s)
    for piece in pieces:
        if piece.ttl_s and not piece.markable:
            yield f"{piece.label} is empty or a thinking block, which cannot be marked"


def openai_pieces(body: Body, model: str) -> list[Piece]:
    text, reasoning = body.get("text") or {}, body.get("reasoning") or {}
    pieces = [_piece(f"tools[{i}]", "tool", t) for i, t in enumerate(body.get("tools") or ())]
    pieces += _parameters(
        prompt_cache_key=body.get("prompt_cache_key"),
        response_format=body.get("response_format") or text.get("format"),
        reasoning_effort=body.get("reasoning_effort") or reasoning.get("effort"),
        verbosity=body.get("verbosity") or text.get("verbosity"),
        service_tier=body.get("service_tier"),
    )
    pieces += [_piece("instructions", "system", b) for b in _blocks(body.get("instructions"))]
    key = "messages" if "messages" in body else "input"
    items = [{"content": body[key]}] if isinstance(body[key], str) else body[key]
    stripped_before = 0
    context = reasoning.get("context")
    if context == "current_turn" or (context != "all_turns" and _strips(model)):
        stripped_before = max(
            (i for i, m in enumerate(items) if m.get("role") == "user"), default=0
        )
    for index, item in enumerate(items):
        kind = _KINDS.get(item.get("role") or item.get("type", ""), "user")
        if index < stripped_before and item.get("type") == "reasoning":
            continue
        if not item.get("content") and "role" not in item:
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


def _strips(model: str) -> bool:
    return presets.model_is("strips_thinking", model)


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
    if isinstance(text := block.get("text"), str):
        return Piece(label, kind, text.encode(), ttl_s=ttl_of(block), markable=bool(text))
    if "cachePoint" in block:
        raise ValueError("Bedrock's Converse bodies are not read; log the Messages form")
    parts, value = _with_inner([block]), _unmarked(block)
    ttl_s = next(filter(None, map(ttl_of, parts)), None)
    content = encode(value)
    media = [p for p in parts if p.get("type") in _MEDIA or _is_base64(p.get("source"))]
    size = None
    if media:
        size = max(1, len(content) + sum(_MEDIA_BYTES - len(encode(p)) for p in media))
    thinks = str(block.get("type")).endswith("thinking")
    return Piece(label, kind, content, value, size, ttl_s, markable=not thinks)


def _is_base64(source: object) -> bool:
    return isinstance(source, dict) and source.get("type") == "base64"


def _parameters(**values: Any) -> list[Piece]:
    return [
        Piece(name, "system", encode([name, value], order="sorted"), size=0, markable=False)
        for name, value in values.items()
        if value and value not in _DEFAULTS
    ]
