"""Seeded traffic for the benchmarks: the usual kind, and awkward shapes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from random import Random

type Block = tuple[int, int]
"""(name, tokens). Equal names have equal content."""


@dataclass(frozen=True, slots=True)
class Turn:
    time_s: float
    session: int
    blocks: tuple[Block, ...]  # a system prompt, then the user's and the assistant's in turn
    output_tokens: int

    @property
    def tokens(self) -> int:
        return sum(tokens for _, tokens in self.blocks)


type Traffic = Callable[[int], list[Turn]]
"""So many requests, in order of time."""

_SYSTEM = (0, 1536)


def _in_order(turns: Iterator[Turn], requests: int) -> list[Turn]:
    return sorted(islice(turns, requests), key=lambda turn: turn.time_s)


def usual(requests: int, systems: int = 5, turns: float = 4) -> list[Turn]:
    """About a request a second, of about 8,000 tokens, in conversations that pause for minutes."""
    random, names = Random(1), count(systems)

    def conversations() -> Iterator[Turn]:
        for session in count():
            time_s = (session + random.random()) * turns
            blocks: tuple[Block, ...] = ((random.randrange(systems), _SYSTEM[1]),)
            for _ in range(1 + int(random.expovariate(1 / turns) * (turns > 1))):
                blocks += ((next(names), 1 + int(random.expovariate(1 / 1200))),)
                yield Turn(time_s, session, blocks, output := random.randint(20, 500))
                blocks += ((next(names), output),)
                time_s += 10 + random.expovariate(1 / 200)

    return _in_order(conversations(), requests)


def million_tokens(requests: int) -> list[Turn]:
    return [
        replace(
            turn, time_s=turn.time_s * 100, blocks=((-1 - turn.session, 10**6), *turn.blocks[1:])
        )
        for turn in usual(requests)
    ]


def one_session(requests: int) -> list[Turn]:
    """Each turn adds 20 tokens. Blocks are merged, so that the prompts fit in memory here."""
    return [Turn(5.0 * n, 0, (_SYSTEM, (1, 20 * (n + 1))), 10) for n in range(requests)]


def forks(requests: int) -> list[Turn]:
    """Sessions of 100 turns. Each turn ends in a long block that the next one drops."""
    names = count(1)

    def sessions() -> Iterator[Turn]:
        for session in count():
            blocks: tuple[Block, ...] = (_SYSTEM,)
            for turn in range(100):
                yield Turn(
                    100.0 * session + 30 * turn, session, (*blocks, (next(names), 1500)), 200
                )
                blocks += ((next(names), 500), (next(names), 12))

    return _in_order(sessions(), requests)


def children(requests: int) -> list[Turn]:
    return usual(requests, systems=1, turns=1)


def unshared(requests: int) -> list[Turn]:
    return [Turn(float(n), n, ((2 * n, 1536), (2 * n + 1, 6000)), 250) for n in range(requests)]


def one_instant(requests: int) -> list[Turn]:
    return [replace(turn, time_s=0.0) for turn in usual(requests)]


def overload(requests: int) -> list[Turn]:
    return [replace(turn, time_s=turn.time_s / 1000) for turn in usual(requests)]
