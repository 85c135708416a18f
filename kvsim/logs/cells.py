"""Numbers and times in a spreadsheet's cells, as people and programs write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from unicodedata import normalize

from kvsim.logs.times import epoch_s

_GROUPED = re.compile(r"\d{1,3}([,.'_\s])\d{3}(\1\d{3})*")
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


def read_time(text: str, day_first: bool) -> float:
    text = normalize("NFKC", text)
    with suppress(ValueError):
        if not re.fullmatch(r"20\d\d[01]\d[0-3]\d", text):
            return epoch_s(text.replace(",", "."))
    from dateutil import parser

    try:
        if len(text) > 99 or not re.search(r"\d{4}|\d\d?[-/.]\w+[-/.]\d\d", text):
            raise ValueError
        return epoch_s(parser.parse(text, dayfirst=day_first and not text[:4].isdigit()))
    except (ValueError, OverflowError):
        raise ValueError(f"{text[:40]!r} is not a date and time") from None
