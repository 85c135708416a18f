"""Times as logs give them, in seconds from 1970."""

from datetime import UTC, datetime

_LAST_S = 1e11
TICKS_PER_S = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def day_of(time_s: float) -> int | None:
    """Days from 1970, or None for a time that counts from its log's start."""
    return int(time_s // 86400) if 1e9 < time_s <= _LAST_S else None


def ticks_per_s(time: float) -> int:
    """A time from 1970 shows its unit by its size."""
    return next((ticks for ticks in TICKS_PER_S.values() if time <= _LAST_S * ticks), 1)


def epoch_s(moment: datetime | str | float | None) -> float:
    """Text is ISO or a number, and UTC without a zone. A large number is in ms, us or ns."""
    if moment is None:
        raise ValueError("it has no timestamp")
    time = moment
    if isinstance(time, str):
        try:
            is_number = ":" not in time and time.replace(".", "", 1).isdigit()
            time = float(time) if is_number else datetime.fromisoformat(time)
        except ValueError:
            time = -1.0
    if isinstance(time, datetime):
        time = (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    else:
        time /= ticks_per_s(time)
    if not 0 <= time <= _LAST_S:
        raise ValueError(f"{str(moment)[:40]!r} is not a date and time")
    return time
