"""JSON Lines as clients write them: a bad line is noted, and the rest are read."""

import re
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader

import msgspec

from kvsim.logs.call import Log

BOM = b"\xef\xbb\xbf"
MOST_LINE_BYTES = 256 << 20
# Two bytes of JSON can become hundreds of memory.
_MOST_IN_A_LINE, _MOST_IN_AN_ARRAY = 2_000_000, 10_000_000
# An escaped backslash, a whole emoji, or else the half of one that JavaScript's slices leave.
_HALF_EMOJI = rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f].."
_FIX = "write one JSON object on each line"


def read_lines[T](
    path: str,
    file: BufferedReader,
    log: Log,
    decode: Callable[[bytes], T],
    add: Callable[[int, T], None],
) -> None:
    """Give `add` each line's number and value. It too may raise ValueError for a bad one."""
    for number, text in enumerate(json_texts(file), 1):
        try:
            if len(text) > _MOST_IN_A_LINE:
                check_values(text, _MOST_IN_A_LINE)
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


def bounded_lines[Text: (bytes, str)](readline: Callable[[int], Text], most: int) -> Iterator[Text]:
    number = 1
    while line := readline(most):
        if len(line) == most:
            raise ValueError(f"line {number} is over {most >> 20} MiB; give each request its own")
        yield line
        number += 1


def read_whole(file: BufferedReader) -> bytes:
    """A file of one JSON value, which has a line's limit."""
    data = file.read(MOST_LINE_BYTES)
    if len(data) == MOST_LINE_BYTES:
        raise ValueError("it is one JSON value of over 256 MiB; split it")
    return data.removeprefix(BOM)


def json_texts(file: BufferedReader) -> Iterable[bytes]:
    """The file's lines; or the items of its one array; or its one indented object."""
    start = re.match(rb"\s*(?:(\[)\s*\{|\{\r?\n)", file.peek(1)[:4096].removeprefix(BOM))
    if not start:
        return bounded_lines(file.readline, MOST_LINE_BYTES)
    data = read_whole(file)
    if not start[1]:
        return [data]
    check_values(data, _MOST_IN_AN_ARRAY)
    try:
        return map(bytes, msgspec.json.decode(data, type=list[msgspec.Raw]))
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not one whole JSON array ({error}); {_FIX}") from None


def check_values(text: bytes, most: int) -> None:
    if sum(map(text.count, b",[{")) > most:
        raise ValueError(f"it has over {most:,} commas and brackets; give each request a line")
