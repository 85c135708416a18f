"""What each call shares with earlier ones, inferred where a log has turns but no prompts.

Of the recorded counters this uses two things: the TTL that a conversation writes with, and what
its first request read, which is the only sign of a prefix that was warm before it began.
"""

from collections.abc import Iterator

from msgspec import Struct

from kvsim import presets
from kvsim.request import SHORT_TTL_S
from kvsim.traces.logs.call import Call, Log

# Assumed, where no first request shows it: the share of a first prompt that is tools and system.
_SYSTEM_SHARE = 0.7
_LONGEST_SYSTEM_TOKENS = 35_000  # a first read past this resumes some conversation instead


class Base(Struct, gc=False, eq=False):
    """Tools and a system prompt, which conversations of one client share."""

    tokens: int
    outside: bool  # whether requests that are not in the log keep it warm
    last_use_s: float


class Turn(Struct, gc=False, eq=False):
    call: Call
    base: Base
    ttl_s: float
    stored_tokens: int
    kept: Turn | None = None  # the latest turn whose stored prompt starts this one's
    blocks: int = 0  # since that one
    positions: int = 0
    warm_tokens: int = 0  # for a first turn: what it found in the cache
    loss: tuple[str, str] | None = None  # (cause, detail), if it does not keep the turn before
    # The first turn of this tool loop that thought, and the blocks and positions since.
    opening: tuple[Turn, int, int] | None = None


def infer_turns(log: Log) -> list[Turn]:
    """A turn for each call, in the same order."""
    turns: dict[Call, Turn] = {}
    bases: dict[tuple[object, ...], Base] = {}
    for call, ttl_s in zip(log.calls, _ttls_s(log.calls), strict=True):
        assert call.usage
        previous = turns.get(call.previous) if call.previous else None
        family = (call.client, call.model, call.subagent, call.workspace)
        # A gateway's clients put their last breakpoint anywhere, and only the counters tell where.
        marked = log.shows == "counters" and "claude" in (call.model or "claude")
        stored = call.prompt_tokens - (call.usage.input if marked else 0)
        if previous is None:
            base = bases[family] = _first_base(call, bases.get(family), ttl_s, log.shows == "turns")
            turn = Turn(call, base, ttl_s, stored, warm_tokens=call.usage.read)
        else:
            turn = Turn(
                call, previous.base, ttl_s, stored, previous, call.new_blocks, call.new_positions
            )
            if call.model != previous.call.model:
                fresh = Base(previous.base.tokens, previous.base.outside, call.start_s)
                turn.base = bases.setdefault(family, fresh)
            _follow(turn, previous)
        turn.base.last_use_s = call.start_s
        turns[call] = turn
    return list(turns.values())


def _ttls_s(calls: list[Call]) -> Iterator[float]:
    """A conversation keeps the TTL of its latest write."""
    ttls_s: dict[Call | None, float] = {None: SHORT_TTL_S}
    for call in calls:
        usage = call.usage
        assert usage
        if usage.written or usage.written_1h:
            ttls_s[call] = 3600.0 if usage.written_1h > usage.written else SHORT_TTL_S
        else:
            ttls_s[call] = ttls_s.get(call.previous, SHORT_TTL_S)
        yield ttls_s[call]


def _first_base(call: Call, known: Base | None, ttl_s: float, has_system: bool) -> Base:
    assert call.usage
    read = call.usage.read
    recent = known is not None and call.start_s < known.last_use_s + ttl_s
    if 0 < read <= _LONGEST_SYSTEM_TOKENS:
        if known and known.tokens == read:
            return known
        # A subagent's is its own, written by a sibling. A client's is the same for everyone.
        return Base(read, not (recent and call.subagent), call.start_s)
    # Having read nothing, it can share a prefix only if that had expired or was being written.
    overlaps = known is not None and call.start_s < known.last_use_s + 2
    if (
        known
        and known.tokens < call.prompt_tokens
        and (read or (not known.outside and (overlaps or not recent)))
    ):
        return known
    guess = min(int(call.prompt_tokens * _SYSTEM_SHARE), _LONGEST_SYSTEM_TOKENS) * has_system
    return Base(
        known.tokens if known and known.tokens < call.prompt_tokens else guess, False, call.start_s
    )


def _follow(turn: Turn, previous: Turn) -> None:
    """Decide whether a turn keeps the one before it."""
    call, before = turn.call, previous.call
    if call.event == "compaction":
        turn.kept, turn.loss = None, ("compaction", "")
    elif call.model != before.model:
        turn.kept, turn.loss = None, ("model_switch", f"from {before.model}")
    elif call.event == "interruption":
        turn.kept, turn.loss = None, ("unexplained", "after an interrupted tool call")
    elif (
        call.event == "user"
        and previous.opening
        and presets.model_is("strips_thinking", call.model)
    ):
        turn.kept, blocks, positions = previous.opening
        turn.blocks, turn.positions = turn.blocks + blocks, turn.positions + positions
        turn.loss = ("prefix_changed", "a new user turn strips the earlier thinking blocks")
    elif turn.stored_tokens < previous.stored_tokens:
        turn.kept = None
        turn.loss = ("prefix_changed", "the prompt shrank, so its history was edited")
    elif call.event == "tool" and (previous.opening or before.thinks):
        first, blocks, positions = previous.opening or (previous, 0, 0)
        turn.opening = (first, blocks + turn.blocks, positions + turn.positions)
