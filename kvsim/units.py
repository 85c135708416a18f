"""Quantities with units: read where they enter, written where they are shown."""

import re
from collections.abc import Sequence
from contextlib import suppress
from math import floor, inf, log10

_SECONDS = {
    **dict.fromkeys(["us", "µs", "μs"], 1e-6),
    "ms": 1e-3,
    **dict.fromkeys(["", "s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
}
_PREFIXES = {prefix: 1000.0**power for power, prefix in enumerate(["", *"kmgtp"])}
_BYTES = {f"{prefix}b": scale for prefix, scale in _PREFIXES.items()} | {
    f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmgtp", 1)
}
_TOKENS = {f"{prefix}tokens": _PREFIXES[prefix] for prefix in ["", "k", "m"]}
_BYTES_PER_S = {f"{unit}/s": scale for unit, scale in _BYTES.items()} | {
    f"{prefix}bit/s": scale / 8 for prefix, scale in _PREFIXES.items()
}
_QUANTITY = re.compile(
    r"(\d{1,3}(?:[,_]\d{3})+|\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?(.*)", re.ASCII | re.DOTALL | re.I
)
_PART = r"([0-9]+(?:\.[0-9]+)?) *([a-zµμ]+) *"  # of a duration in several units
_LARGEST = 1e18  # seconds, bytes or tokens

# Trace times are decimal fractions, so an age of exactly one TTL can come out a hair short.
_ROUNDING_S = 2.0**-24


def deadline(last_use_s: float, ttl_s: float) -> float:
    """The first moment at which a block is no longer alive."""
    return last_use_s + ttl_s - _ROUNDING_S


def _parse(value: object, scales: dict[str, float], endless: str, expected: str) -> float:
    text = str(value).strip().lower()
    if text in (endless, "inf"):
        return inf
    found = _QUANTITY.fullmatch(text)
    if found is None or (unit := "".join(found[3].split())) not in scales:
        raise ValueError(f"cannot read {value!r}; write {expected}")
    if "," in found[1] and not unit.endswith("tokens"):
        raise ValueError(f"the comma in {value!r} is ambiguous; leave it out or write a point")
    amount = float(re.sub("[,_]", "", found[1]) + (found[2] or "")) * scales[unit]
    if amount > _LARGEST:
        raise ValueError(f"{value!r} is too large; write {expected}")
    return amount


def parse_seconds(value: object) -> float:
    """A duration. A bare number is in seconds."""
    return _parse(
        _one_unit(value), _SECONDS, "never", "a duration such as 100us, 30s, 5m, 1h30m or never"
    )


def _one_unit(value: object) -> object:
    """1h30m as 90m. Anything else stays as it is."""
    text = str(value).strip().lower()
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART}){{2,5}}", text) else []
    scales = [_SECONDS.get(unit, 0) for _, unit in parts]
    if not parts or not all(scales) or scales != sorted(set(scales), reverse=True):
        return value
    seconds = sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    return f"{seconds / scales[-1]:.15g}{parts[-1][1]}"


def parse_bytes(value: object) -> float:
    expected = "a size such as 500GB, 56GiB, 460800 tokens or unlimited"
    return _parse(value, _BYTES, "unlimited", expected)


def parse_tokens(value: object) -> float:
    return _parse(value, _TOKENS, "unlimited", "a count such as 460800 tokens or 2M tokens")


def parse_capacity_pages(value: object, page_tokens: int, page_bytes: int) -> float:
    """The whole pages in a size that is written in bytes or in tokens."""
    if "token" in str(value).lower():
        pages = parse_tokens(value) / page_tokens
    else:
        pages = 0 if str(value) == "0" else parse_bytes(value) / page_bytes
    return pages if pages == inf else int(pages + 1e-6)  # 8.2 * 1e6 falls a hair short


def parse_bytes_per_s(value: object) -> float:
    if re.search(r"[KMGT]b\s*/\s*s", str(value)):
        raise ValueError(f"{value!r} could be bits or bytes; write GB/s or Gbit/s")
    expected = "a bandwidth such as 6GB/s, 500MiB/s, 100Gbit/s or unlimited"
    return _parse(value, _BYTES_PER_S, "unlimited", expected)


def parse_share(value: object) -> float:
    text = str(value).strip()
    with suppress(ValueError):
        if 0 <= (share := float(text.removesuffix("%")) / (100 if "%" in text else 1)) <= 1:
            return share
    raise ValueError(f"cannot read {value!r}; write a share from 0 to 1, such as 0.9, or 90%")


def split_quantities(values: Sequence[object]) -> tuple[list[float], str]:
    """Finite quantities of one kind, as numbers of the smallest unit among them, and that unit."""
    values = list(map(_one_unit, values))
    found = [_QUANTITY.fullmatch(str(value).strip()) for value in values]
    for scales in ({"": 1.0}, _SECONDS, _BYTES, _TOKENS, _BYTES_PER_S):
        with suppress(ValueError):
            amounts = [_parse(value, scales, "inf", "") for value in values]
            units = [match[3] for match in found if match]
            if len(units) == len(values):
                scale, unit = min((scales["".join(u.split()).lower()], u) for u in units)
                return [amount / scale for amount in amounts], unit
    raise ValueError(f"cannot read {', '.join(map(str, values))} as numbers in one kind of unit")


def _scaled(amount: float, units: list[tuple[float, str]]) -> str:
    """`amount` to three figures, in the largest of `units` (ascending) that it reaches."""
    scale, unit = next((pair for pair in reversed(units) if amount >= pair[0]), units[0])
    return f"{float(f'{amount / scale:.3g}'):g}{unit}"


def format_seconds(seconds: float) -> str:
    if seconds == inf:
        return "never"
    units = [(1e-6, " us"), (1e-3, " ms"), (1, " s"), (60, " min"), (3600, " h")]
    return _scaled(seconds, units) if seconds else "0 s"


def format_bytes(size_bytes: float) -> str:
    if size_bytes == inf:
        return "unlimited"
    return _scaled(size_bytes, [(scale, f" {p.upper()}B") for p, scale in _PREFIXES.items()])


def format_count(count: float) -> str:
    return _scaled(count, [(1, ""), (1e3, "k"), (1e6, "M"), (1e9, "B")])


def format_usd(usd: float | None) -> str:
    """To the cent, or to two figures below ten cents."""
    if usd is None:
        return "unknown"
    if abs(usd) < 5e-7:
        return "$0"
    digits = 2 if abs(usd) >= 0.1 else 1 - floor(log10(abs(usd)))
    return f"{'-' if usd < 0 else ''}${abs(usd):,.{digits}f}"


def format_share(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 or not share else "<0.1%"


def format_metric(name: str, value: float | None) -> str:
    """A value of a column, in the unit that the column's name gives."""
    if value is None or value != value:
        return ""
    if name.startswith("hit_rate"):
        return f"{value:.1%}"
    if name.endswith("_s"):
        return format_seconds(value)
    if "usd" in name:
        return format_usd(value)
    return format_bytes(value) if name.endswith("_bytes") else format_count(value)
