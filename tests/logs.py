"""Lines of logs, in few words."""

from datetime import UTC, datetime
from random import Random

START_S = 1_780_000_000
SONNET = "claude-sonnet-4-6"


def iso(time_s):
    return datetime.fromtimestamp(START_S + time_s, UTC).isoformat().replace("+00:00", "Z")


def words(tokens, seed=0):
    """Text of four bytes a token."""
    random = Random(seed)
    return "".join("".join(random.choices("bcdfghklnpqrtvwxz", k=3)) + " " for _ in range(tokens))


def text(content, ttl=None):
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": content, **marker}


def exchange(time_s, system, *messages, row=None, **body):
    """Messages are lists of blocks, or a user's text, and take turns."""
    turns = [{"role": ("user", "assistant")[i % 2], "content": m} for i, m in enumerate(messages)]
    request = {"model": SONNET, "system": system, "messages": turns, **body}
    return {"timestamp": iso(time_s), "request": request, **(row or {})}


def rollout(*turns, model="gpt-5.4"):
    """Codex's. Each turn is (time, what it follows, prompt, read), and reasons."""
    lines = [{"timestamp": iso(0), "type": "turn_context", "payload": {"model": model}}]
    for time_s, kind, prompt, read in turns:
        usage = {"input_tokens": prompt, "cached_input_tokens": read, "reasoning_output_tokens": 9}
        for payload in (
            {"type": kind},
            {"type": "token_count", "info": {"last_token_usage": usage}},
        ):
            lines.append({"timestamp": iso(time_s), "type": "event_msg", "payload": payload})
    return lines


def transcript(*turns, session="s", model=SONNET, ttl="5m", **fields):
    """Each turn is (time, written, read), and follows a tool result."""
    lines, parent = [], None
    for number, (time_s, written, read) in enumerate(turns):
        name = f"{session}-{number}"
        usage = {"input_tokens": 0, "cache_read_input_tokens": read, "output_tokens": 9}
        usage["cache_creation_input_tokens"] = written
        usage["cache_creation"] = {f"ephemeral_{ttl}_input_tokens": written}
        result = {"content": [{"type": "tool_result"}]}
        reply = {"id": name, "model": model, "content": [{"type": "tool_use"}], "usage": usage}
        for kind, message, delay_s in (("user", result, 0), ("assistant", reply, 3)):
            line = {"parentUuid": parent, "uuid": (parent := f"{name}-{kind}"), "type": kind}
            line |= {"sessionId": session, "timestamp": iso(time_s + delay_s), "message": message}
            lines.append(line | fields)
    return lines
