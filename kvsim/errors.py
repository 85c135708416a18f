"""The one exception that users are meant to see."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
lazy from difflib import get_close_matches


class InputError(Exception):
    """A fault in a config or trace. The message names its place and the fix."""


class MissingExtraError(InputError, ImportError):
    """An optional library is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional feature."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs {error.name}; in kvsim's folder, run: pip install '.[{extra}]'"
        ) from None


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest choice, then all of them."""
    choices = list(choices)
    nearest = get_close_matches(word.lower(), choices, n=1)
    nearest = nearest or [choice for choice in choices if word.lower() in choice][:1]
    guess = f"did you mean {nearest[0]!r}? " if nearest else ""
    return f"{guess}Choose from: {', '.join(choices)}"


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
