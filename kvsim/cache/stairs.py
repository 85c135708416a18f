"""Staircases: a value for every token of a strand, in a few steps.

A use always covers a prefix, so recency never rises with depth, and neither does a TTL. Such a
value is a list of steps `(value, end, ...)`, deepest first: values rise and ends fall. A step
covers the tokens from the next step's end to its own.
"""

from bisect import bisect_left
from itertools import pairwise
from typing import Any


def lift[Step: tuple[Any, ...]](stairs: list[Step], step: Step) -> None:
    """Raise every token before the step's end to at least its value."""
    value, end = step[0], step[1]
    if not stairs or stairs[-1][0] < value:
        if stairs and stairs[-1][1] == end:
            stairs[-1] = step
            return
        while stairs and stairs[-1][1] <= end:
            stairs.pop()
        stairs.append(step)
        return
    low = top = bisect_left(stairs, (value,))
    if stairs[top][1] >= end:
        return
    if stairs[top][0] == value:
        top += 1
    while low and stairs[low - 1][1] <= end:
        low -= 1
    stairs[low:top] = (step,)


def cut[Step: tuple[Any, ...]](stairs: list[Step], end: int) -> None:
    """Shorten the deepest step to `end`, which must not lie before the next step's end."""
    if len(stairs) > 1 and stairs[1][1] == end:
        del stairs[0]
    else:
        stairs[0] = (stairs[0][0], end, *stairs[0][2:])  # type: ignore[assignment]


def reach[Step: tuple[Any, ...]](stairs: list[Step], value: float) -> int:
    """The end of the tokens with at least `value`, or 0."""
    index = bisect_left(stairs, (value,))
    return stairs[index][1] if index < len(stairs) else 0


def at[Step: tuple[Any, ...]](stairs: list[Step], end: int) -> Step:
    """The step of the token before `end`, which must be covered."""
    return stairs[_above(stairs, end - 1) - 1]


def covering[Step: tuple[Any, ...]](stairs: list[Step], start: int, end: int) -> list[Step]:
    """The steps that cover the tokens from `start` to `end`, shallowest first."""
    steps = []
    for index in reversed(range(_above(stairs, start))):
        steps.append(step := stairs[index])
        if step[1] >= end:
            break
    return steps


def spans[Step: tuple[Any, ...]](stairs: list[Step], start: int, end: int) -> bool:
    """Whether it is a staircase of exactly these tokens."""
    ordered = all(a[0] < b[0] and a[1] > b[1] for a, b in pairwise(stairs))
    return ordered and stairs[0][1] == end and stairs[-1][1] > start


def _above[Step: tuple[Any, ...]](stairs: list[Step], depth: int) -> int:
    """How many steps end past `depth`."""
    if not stairs or stairs[-1][1] > depth:
        return len(stairs)
    return bisect_left(stairs, -depth, key=lambda step: -step[1])
