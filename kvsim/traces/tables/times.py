"""A table's column of times. All of its cells are read in one way."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from statistics import median_low

lazy from dateutil import parser

from kvsim.traces.logs.times import TICKS_PER_S, epoch_s, ticks_per_s
from kvsim.traces.reader import Options

_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{2,4}\b")
# By whether the comma is the decimal mark: a number, and the marks that may group its thousands.
_NUMBERS = {
    comma: (
        re.compile(
            rf"(\d+|[1-9]\d?\d?([{groups}]\d{{3}})+)(\{mark}\d*)?(e[+-]?\d\d?)?", re.I | re.A
        ),
        str.maketrans(mark, ".", groups),
    )
    for comma, mark, groups in [(False, ".", ",'_ "), (True, ",", ".'_ ")]
}
_YEAR_2001_S = 1e9  # a smaller number counts from the log's start, not from 1970


class TimeColumn:
    """Raises ValueError if the column is ambiguous, unless one of its `notes` can say as much."""

    def __init__(self, texts: Sequence[str], header: str, separator: str, options: Options) -> None:
        self.notes: list[str] = []
        self._day_first = _day_first(texts) if options.day_first is None else options.day_first
        self._numbers = numbers = self._read_numbers(texts, separator, options.decimal_comma)
        named = re.search(r"[\W_](s|ms|us|ns)\W*$", header.strip().lower())
        unit = options.time_unit or (named and named[1])
        middle = median_low(numbers.values() or [0])
        self._ticks_per_s = TICKS_PER_S[unit] if unit else ticks_per_s(middle)
        # A small number among dates is no time.
        counts_from_1970 = middle >= _YEAR_2001_S * self._ticks_per_s
        self._least_s = _YEAR_2001_S * (counts_from_1970 or 2 * len(numbers) < len(set(texts)))
        if not numbers:
            return
        first = next(iter(numbers))
        if not unit and all(map(_compact_date, numbers)):
            self._numbers = {}
            self.notes.append(
                f"Times such as {first} are read as dates. If not, set csv.time_unit."
            )
        elif self._least_s:
            if min(map(_resolution, numbers)) > 60 * self._ticks_per_s:
                raise ValueError(
                    f"times such as {first} have lost their last digits, as in a spreadsheet; "
                    "export them again as dates or as whole numbers"
                )
        elif not unit:
            if all(40_000 <= number < 60_000 for number in numbers.values()):
                raise ValueError(
                    f"times such as {first} could be a spreadsheet's days, or seconds; format the "
                    "column as dates, or set csv.time_unit"
                )
            self.notes.append(
                "Times are read as seconds from the log's start. For another unit, set "
                "csv.time_unit to ms, us or ns."
            )

    def seconds(self, text: str) -> float:
        with suppress(ValueError, ArithmeticError):
            if text in self._numbers:
                if self._least_s <= (time_s := self._numbers[text] / self._ticks_per_s) <= 1e11:
                    return time_s
            elif len(text) < 100 and re.search(r"\d{4}|\d\d?[-/.]\w+[-/.]\d\d", text):
                return epoch_s(_compact_date(text) or self._date(text))
        raise ValueError(
            f"{text[:40]!r} is not a date and time; write it as 2026-05-13T10:00:00-07:00"
        )

    def _read_numbers(
        self, texts: Sequence[str], separator: str, comma: bool | None
    ) -> dict[str, float]:
        """The cells that are numbers, under the decimal mark that makes most of them so."""
        readings = [
            {text: float(text.translate(plain)) for text in texts if number.fullmatch(text)}
            for number, plain in _NUMBERS.values()
        ]
        if comma is not None or len(readings[0]) != len(readings[1]):
            return max(readings, key=len) if comma is None else readings[comma]
        comma = separator == ";"  # as spreadsheets write wherever the comma is the decimal mark
        text = next(
            (text for text in readings[0] if readings[0][text] != readings[1].get(text)), ""
        )
        if text in readings[comma] and (comma or "," in text):
            self.notes.append(
                f"The time {text} is read as {readings[comma][text]:.15g}. If that is wrong, set "
                f"csv.decimal_comma={str(not comma).lower()}."
            )
        return readings[comma]

    def _date(self, text: str) -> datetime:
        with suppress(ValueError):
            return datetime.fromisoformat(text)
        # dateutil would read GMT+2 as POSIX does, which is two hours behind.
        plain = re.sub(r"(GMT|UTC)(?=[+-])| \(.*\)$", "", text)
        day_first = self._day_first and not text[:4].isdigit()
        return parser.parse(plain, dayfirst=day_first, tzinfos=_offset_s)


def _compact_date(text: str) -> datetime | None:
    """20260513, perhaps with 1000 or 100005 after it."""
    if len(text) in (8, 12, 14) and text.startswith("20") and text.isdecimal():
        with suppress(ValueError):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
    return None


def _resolution(number: str) -> float:
    """What the last digit of a number counts, if it has an exponent."""
    found = re.search(r"(?:[.,](\d*))?[eE](.*)", number)
    return 10.0 ** (int(found[2]) - len(found[1] or "")) if found else 0


def _day_first(texts: Sequence[str]) -> bool:
    found = list(filter(None, map(_DAY_AND_MONTH.match, texts)))
    for match in found:
        if match[2] == "." or max(int(match[1]), int(match[3])) > 12:
            return match[2] == "." or int(match[1]) > 12
    for match in found:
        if int(match[1]) != int(match[3]):
            raise ValueError(
                f"the date {match[0]} could have its day or its month first; "
                "set csv.day_first=true or false"
            )
    return False


def _offset_s(zone: str | None, offset_s: int | None) -> int:
    if zone and offset_s is None:
        raise ValueError("a zone's abbreviation can mean several")
    return offset_s or 0
