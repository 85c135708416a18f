"""A file's JSON rows, within the limits that docs/logs.md gives."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BufferedReader, TextIOWrapper
from itertools import accumulate
from typing import Any

import msgspec

from kvsim.errors import InputError
from kvsim.schema_errors import explain

MOST_LINE_BYTES = 256 << 20
# Two bytes of JSON can become hundreds of memory.
_MOST_IN_A_ROW, _MOST_IN_AN_ARRAY = 5_000_000, 10_000_000
_DEEPEST = 1000
_BOM = b"\xef\xbb\xbf"
_COMMENTS = (b"#", b"//", b"```")
_FIX = "write one JSON object on each line"
# An escaped backslash, a whole emoji, or else the half of one that JavaScript's slices leave.
_HALF_EMOJI = rb"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f].."


def json_texts(file: BufferedReader) -> Iterator[bytes] | None:
    """The file's lines, the items of its one array, or its one indented object, if it is JSON."""
    head = file.peek(1).removeprefix(_BOM).lstrip()
    is_array = re.match(rb"\[\s*[{\]]", head)
    if is_array or re.match(rb"\{(?:.{0,999}[,:\[{])?[ \t]*\r?\n(?!\{)", head):
        data = file.read(MOST_LINE_BYTES)
        if len(data) == MOST_LINE_BYTES:
            raise ValueError("it is one JSON value of over 256 MiB; split it")
        return _items(data.removeprefix(_BOM)) if is_array else iter([data])
    lines = (line.strip() for line in head.splitlines()[:30])
    starts = [line[:3] for line in lines if line and not line.startswith(_COMMENTS)]
    # A row may follow a title or a broken line. Within a CSV's cell, its quotes would be doubled.
    if starts and starts[0][:1] != b"{" and not any(re.match(rb'\{"[^"]', s) for s in starts):
        return None
    if b"\r" in head and b"\n" not in head:
        text = TextIOWrapper(file, "utf-8")
        return map(str.encode, iter(partial(text.readline, MOST_LINE_BYTES), ""))
    return iter(partial(file.readline, MOST_LINE_BYTES), b"")


def refuse(path: str, line: int, fault: str) -> None:
    raise InputError(f"{path}:{line}: {fault}") from None


def read_rows[T](
    path: str,
    texts: Iterable[bytes],
    row_type: Any,
    use: Callable[[Any, int], T],
    fail: Callable[[str, int, str], None] = refuse,
) -> Iterator[T]:
    """`use(row, line)` of each row. `fail` is told of one that is broken, or that `use` refuses."""
    decode = msgspec.json.Decoder(row_type, strict=False).decode
    for line, text in enumerate(texts, 1):
        try:
            if len(text) > _DEEPEST:
                if len(text) == MOST_LINE_BYTES:
                    refuse(path, line, f"the line is over 256 MiB; {_FIX}")
                _check_shape(text, _MOST_IN_A_ROW)
            try:
                row = decode(text)
            except ValueError:
                bare = text.removeprefix(_BOM).strip()
                if not bare or bare.startswith(_COMMENTS):
                    continue
                row = decode(re.sub(_HALF_EMOJI, lambda found: found[1] or rb"\ufffd", bare))
            yield use(row, line)
        except (ValueError, RecursionError) as error:
            fail(path, line, _fault(error, text, row_type))


def _items(array: bytes) -> Iterator[bytes]:
    _check_shape(array, _MOST_IN_AN_ARRAY)
    try:
        return map(bytes, msgspec.json.decode(array, type=list[msgspec.Raw]))
    except msgspec.DecodeError as error:
        raise ValueError(f"not one whole JSON array ({error}); {_FIX}") from None


def _check_shape(text: bytes, most_values: int) -> None:
    if len(text) > most_values and sum(map(text.count, (b"[", b"{", b","))) > most_values:
        raise ValueError(f"it has over {most_values:,} commas and brackets; {_FIX}")
    # `replace` finds a rare byte several times faster than `count` does.
    if len(text) - len(text.replace(b"[", b"").replace(b"{", b"")) > _DEEPEST:
        unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"")
        marks = unescaped.translate(None, bytes(set(range(256)).difference(b'"[]{}')))
        brackets = b"".join(marks.split(b'"')[::2])
        if max(accumulate(1 if mark in b"[{" else -1 for mark in brackets), default=0) > _DEEPEST:
            raise ValueError(f"its JSON is nested too deeply, over {_DEEPEST:,} levels; correct it")


def _fault(error: Exception, text: bytes, row_type: Any) -> str:
    if isinstance(error, msgspec.ValidationError):
        return explain(error, row_type)
    if isinstance(error, RecursionError):
        return "its JSON is nested too deeply; correct it"
    if isinstance(error, UnicodeDecodeError):
        return "not UTF-8 text; save it as UTF-8"
    if not isinstance(error, msgspec.DecodeError):
        return str(error)
    if not text.endswith(b"\n") and "truncated" in str(error):
        return "the last line is cut short; if the file is still being written, wait, or remove it"
    if number := re.search(rb"[:,\[]\s*(NaN|-?Infinity)\b", text):
        return f"{number[1].decode()} is not a number that JSON has; correct the row"
    return f"{error}; {_FIX}"
