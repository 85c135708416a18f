"""JSON Lines as clients write them: a bad line is noted, and the rest are read."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import partial
from typing import IO, TypeVar

import msgspec

T = TypeVar("T")

MOST_LINE_BYTES = 256 << 20
# JavaScript writes half of an emoji when it cuts a string short.
_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")


def decoded_lines(
    path: str, file: IO[bytes], decode: Callable[[bytes], T], unreadable: list[str]
) -> Iterator[tuple[int, T]]:
    """A file that is one JSON array is read whole, and its items count as lines."""
    lines: Iterable[bytes] = iter(partial(file.readline, MOST_LINE_BYTES), b"")
    if file.peek(1)[:64].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"["):  # type: ignore[attr-defined]
        data = file.read().removeprefix(b"\xef\xbb\xbf")
        lines = map(bytes, msgspec.json.decode(data, type=list[msgspec.Raw]))
    for number, text in enumerate(lines, 1):
        try:
            yield number, decode(text)
        except (ValueError, RecursionError):
            if len(text) == MOST_LINE_BYTES:
                raise ValueError(f"line {number} is over 256 MiB; give a JSON Lines file") from None
            text = _SURROGATE.sub(rb"\\ufffd", text.removeprefix(b"\xef\xbb\xbf")).strip()
            if text and not text.startswith((b"#", b"//", b"```")):
                try:
                    yield number, decode(text)
                except (ValueError, RecursionError) as error:
                    unreadable.append(f"{path}:{number}: {_fault(error)}")


def _fault(error: Exception) -> str:
    return str(error) if isinstance(error, msgspec.ValidationError) else "not one whole JSON object"


def epoch_s(moment: datetime | float) -> float:
    """A time without a zone is in UTC. A number is in seconds, or in thousandths and so on."""
    if isinstance(moment, datetime):
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if not 0 <= moment < 1e20:
        raise ValueError(f"{moment} is not a time")
    while moment > 1e11:
        moment /= 1000
    return moment
