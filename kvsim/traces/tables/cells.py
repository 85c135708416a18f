"""Counts in a spreadsheet's cells, as people and programs write them."""

import re
from contextlib import suppress
from unicodedata import normalize

_GROUPED = re.compile(r"\d{1,3}([,.'_\s])\d{3}(\1\d{3})*")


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
