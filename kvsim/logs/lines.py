"""JSON Lines as clients write them: a bad line is noted, and the rest are read."""

import re
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader
from typing import AnyStr, TypeVar

import msgspec

from kvsim.logs.call import Log

T = TypeVar("T")

BOM = b"\xef\xbb\xbf"
MOST_LINE_BYTES = 256 << 20
_MOST_VALUES = 10_000_000  # in a line; two bytes of JSON can become eighty of memory
# An escaped backslash, a whole emoji, or else the half of one that JavaScript's slices leave.
_HALF_EMOJI = rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f].."
_FIX = "write one JSON object on each line"


def read_lines(
    path: str,
    file: BufferedReader,
    log: Log,
    decode: Callable[[bytes], T],
    add: Callable[[int, T], None],
) -> None:
    """Give `add` each line's number and value. It too may raise ValueError for a bad one."""
    for number, text in enumerate(_texts(file), 1):
        if len(text) > _MOST_VALUES:
            _check_values(text, f"line {number}")
        try:
            try:
                value = decode(text)
            except ValueError:
                text = text.removeprefix(BOM).strip()
                if not text or text.startswith((b"#", b"//", b"```")):
                    continue
                value = decode(re.sub(_HALF_EMOJI, lambda found: found[1] or rb"\ufffd", text))
            add(number, value)
        except RecursionError:
            log.skip(path, number, "its JSON is nested too deeply")
        except ValueError as error:
            broken = type(error) in (msgspec.DecodeError, UnicodeDecodeError)
            log.skip(path, number, "not one whole JSON object" if broken else str(error))


def bounded_lines(readline: Callable[[int], AnyStr]) -> Iterator[AnyStr]:
    number = 1
    while line := readline(MOST_LINE_BYTES):
        if len(line) == MOST_LINE_BYTES:
            raise ValueError(f"line {number} is over 256 MiB; give each request a line of its own")
        yield line
        number += 1


def read_whole(file: BufferedReader) -> bytes:
    """A file of one JSON value, which has a line's limit."""
    data = file.read(MOST_LINE_BYTES)
    if len(data) == MOST_LINE_BYTES:
        raise ValueError("it is one JSON value of over 256 MiB; split it")
    return data.removeprefix(BOM)


def _texts(file: BufferedReader) -> Iterable[bytes]:
    """The file's lines; or the items of its one array; or its one indented object."""
    start = re.match(rb"\s*(?:(\[)\s*\{|\{\r?\n)", file.peek(1)[:4096].removeprefix(BOM))
    if not start:
        return bounded_lines(file.readline)
    data = read_whole(file)
    if not start[1]:
        return [data]
    _check_values(data, "its array")
    try:
        return map(bytes, msgspec.json.decode(data, type=list[msgspec.Raw]))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not one whole JSON array ({error}); {_FIX}") from None


def _check_values(text: bytes, name: str) -> None:
    if sum(map(text.count, b",[{")) > _MOST_VALUES:
        raise ValueError(f"{name} has over {_MOST_VALUES:,} values; {_FIX}")
