"""Small scripted traces, each of which shows one way to hit or miss. See configs/scenarios/."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from kvsim.request import NO_TTL, Kind
from kvsim.traces.content import ContentPrompt
from kvsim.traces.draft import Draft

type Block = tuple[Kind, str, int]  # its kind, its name and its tokens

_SYSTEM: Block = ("system", "instructions", 10_000)


def _ask(time_s: float, blocks: Sequence[Block], *marked: int, output: int = 100) -> Draft:
    """A request with breakpoints on the blocks at these indices."""
    prompt, ends = ContentPrompt(), []
    for block in blocks:
        prompt.add_named(*block)
        ends.append(prompt.tokens)
    return prompt.draft(0, time_s, output, [(e, NO_TTL) for e in sorted({ends[i] for i in marked})])


def _question(number: int) -> Block:
    return "user", f"question {number}", 100


def _long_session() -> Iterator[Draft]:
    """Each turn adds 500 tokens, up to 150,000."""
    blocks = [_SYSTEM]
    for turn in range(281):
        yield _ask(20 * turn, blocks, 0, -1)
        blocks += [("tool_use", f"call {turn}", 100), ("tool_result", f"result {turn}", 400)]


def _timestamp(first: bool) -> Iterator[Draft]:
    for number in range(20):
        clock: Block = ("system", f"time {number}", 10)
        start = [clock, _SYSTEM] if first else [_SYSTEM, clock]
        yield _ask(60 * number, [*start, _question(number)], start.index(_SYSTEM))


def _many_results(keeps_previous: bool) -> Iterator[Draft]:
    """Each turn makes 18 parallel tool calls."""
    blocks = [_SYSTEM]
    for turn in range(6):
        yield _ask(30 * turn, blocks, -1, *[-37] * (keeps_previous and turn > 0))
        blocks += [("tool_use", f"call {turn} {n}", 30) for n in range(18)]
        blocks += [("tool_result", f"result {turn} {n}", 200) for n in range(18)]


def _fan_out(warmed: bool) -> Iterator[Draft]:
    if warmed:
        yield _ask(0, [_SYSTEM], 0, output=0)
    for number in range(10):
        yield _ask(5, [_SYSTEM, _question(number)], 0)


def _sparse(pings: bool) -> Iterator[Draft]:
    """A request every 12 minutes."""
    for number in range(10):
        yield _ask(720 * number, [_SYSTEM, _question(number)], 0)
        for delay_s in (270, 540) * pings:
            yield _ask(720 * number + delay_s, [_SYSTEM], 0, output=0)


def _deploy() -> Iterator[Draft]:
    """Five conversations are under way when the system prompt changes."""
    for session in range(5):
        history: list[Block] = []
        for turn in range(10):
            history.append(("user", f"turn {turn} of {session}", 2000))
            system: Block = ("system", f"version {turn // 5}", 10_000)
            draft = _ask(60 * turn + 10 * session, [system, *history], 0, -1)
            draft.request.session = f"session-{session}"
            yield draft


def _workspaces(count: int) -> Iterator[Draft]:
    for number in range(4):
        draft = _ask(60 * number, [_SYSTEM, _question(number)], 0)
        draft.request.workspace = f"workspace-{number % count}"
        yield draft


def _steps() -> Iterator[Draft]:
    """Pairs of 2,000-token prompts that share ever more."""
    for number, shared in enumerate((1023, 1024, 1151, 1152, 1500)):
        for second in (0, 1):
            rest: Block = ("user", f"rest {number} {second}", 2000 - shared)
            yield _ask(60 * number + 30 * second, [("system", f"start {number}", shared), rest])


SCENARIOS: dict[str, Callable[[], Iterator[Draft]]] = {
    "long_session": _long_session,
    "timestamp_first": partial(_timestamp, True),
    "timestamp_last": partial(_timestamp, False),
    "one_breakpoint": partial(_many_results, False),
    "two_breakpoints": partial(_many_results, True),
    "cold_fan_out": partial(_fan_out, False),
    "warmed_fan_out": partial(_fan_out, True),
    "sparse": partial(_sparse, False),
    "sparse_with_pings": partial(_sparse, True),
    "prompt_deploy": _deploy,
    "one_workspace": partial(_workspaces, 1),
    "two_workspaces": partial(_workspaces, 2),
    "shared_starts": _steps,
}
