"""Numbers and times in a spreadsheet's cells, as people and programs write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from unicodedata import normalize

lazy from dateutil import parser

from kvsim.logs.times import epoch_s

_GROUPED = re.compile(r"\d{1,3}([,.'_\s])\d{3}(\1\d{3})*")
_COMPACT_DATE = re.compile(r"20\d\d[01]\d[0-3]\d")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{2,4}\b")


def read_count(text: str) -> int | None:
    """Counts are whole, so a mark before three digits groups thousands. An empty cell is None."""
    if not text or (text.isdecimal() and len(text) <= 12):
        return int(text) if text else None
    text = text.strip()
    if text.lower() in ("", "-", "null", "none", "nan", "n/a", "na"):
        return None
    number = normalize("NFKC", text)
    if grouped := _GROUPED.fullmatch(whole := re.sub(r"[.,]0{1,2}$", "", number)):
        number = whole.replace(grouped[1], "")
    with suppress(ValueError):
        if 0 <= (count := float(number.replace(",", "."))) < 1e12 and count.is_integer():
            return int(count)
    raise ValueError(f"{text[:40]!r} is not a count of tokens")


def day_comes_first(times: Sequence[str]) -> bool:
    """Raises ValueError if dates such as 01/02/2026 could be read either way."""
    found = [match for text in times if (match := _DAY_AND_MONTH.match(text))]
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


def check_not_day_numbers(times: Sequence[str]) -> None:
    if times and all(re.fullmatch(r"[45]\d{4}([.,]\d+)?", text) for text in times):
        raise ValueError(
            f"times such as {times[0]} could be a spreadsheet's days, or seconds; format the "
            "column as dates, or count the seconds from 0"
        )


def read_time(text: str, day_first: bool) -> float:
    if not _COMPACT_DATE.fullmatch(text := normalize("NFKC", text)):
        try:
            return epoch_s(text.replace(",", "."))
        except ValueError:
            pass
    if len(text) < 100 and re.search(r"\d{4}|\d\d?[-/.]\w+[-/.]\d\d", text):
        # dateutil would read GMT+2 as POSIX does, which is two hours behind.
        plain = re.sub(r"(GMT|UTC)(?=[+-])| \(.*\)$", "", text)
        day_first = day_first and not text[:4].isdigit()
        with suppress(ValueError, ArithmeticError):
            return epoch_s(parser.parse(plain, dayfirst=day_first, tzinfos=_offset_s))
    raise ValueError(f"{text[:40]!r} is not a date and time; write it as 2026-05-13T10:00:00-07:00")


def _offset_s(zone: str | None, offset_s: int | None) -> int:
    if zone and offset_s is None:
        raise ValueError("a zone's abbreviation can mean several")
    return offset_s or 0
