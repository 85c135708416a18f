"""Completes the tiers: their defaults, their order, and their capacities in pages."""

from itertools import pairwise
from math import inf
from typing import Any
lazy from difflib import get_close_matches

import msgspec

from kvsim.config.schema import Config, TierConfig
from kvsim.config.values import Bandwidth, CalibrationFile, Capacity, Delay, Duration
from kvsim.errors import InputError
from kvsim.sim.setup import TierSpec


def _defaults(capacity: str | None, ttl: str, read: str, write: str, latency: str) -> TierConfig:
    return TierConfig(
        capacity=Capacity(capacity) if capacity else None,
        ttl=Duration(ttl),
        read_bandwidth=Bandwidth(read),
        write_bandwidth=Bandwidth(write),
        latency=Delay(latency),
        shared_by=1,
        spill_watermark=0.5,
    )


_VRAM = _defaults("auto", "5m", "unlimited", "unlimited", "0s")
_SSD = msgspec.structs.replace(
    _defaults("2TB", "1h", "6GB/s", "3GB/s", "100us"), usd_per_gb_month=0.08, endurance=3.0
)
_HOST = msgspec.structs.replace(
    _defaults(None, "1h", "25GB/s", "25GB/s", "10us"), usd_per_gb_month=2.5
)
_OTHER = msgspec.structs.replace(_SSD, capacity=None)
_HOST_NAMES = ("host", "dram", "ram", "cpu")
_BY_NAME = {"vram": _VRAM, "ssd": _SSD} | dict.fromkeys(_HOST_NAMES, _HOST)


def complete_tiers(
    given: dict[str, TierConfig | None], page_bytes: int
) -> dict[str, TierConfig | None]:
    """VRAM, then the others from the fastest to read, with every value filled in."""
    if "vram" in given and given["vram"] is None:
        raise InputError("tiers.vram: requests run in this tier, so it cannot be removed")
    named = {"vram": TierConfig(), **given}
    named.setdefault("ssd", TierConfig())
    tiers = {name: _complete(name, tier, page_bytes) for name, tier in named.items() if tier}
    lower = sorted(list(tiers)[1:], key=lambda name: -_read_bytes_per_s(tiers[name]))
    removed = {name: None for name, tier in named.items() if tier is None}
    return {name: tiers[name] for name in ("vram", *lower)} | removed


def tier_specs(config: Config, free_vram_bytes: float) -> list[TierSpec]:
    """`config.tiers` must be complete."""
    specs = []
    for name, tier in config.tiers.items():
        if tier is None:
            continue
        assert tier.capacity and tier.ttl and tier.latency and tier.shared_by
        assert tier.write_bandwidth and tier.spill_watermark is not None
        page_bytes = config.page_bytes(in_vram=name == "vram")
        if not tier.capacity.auto:
            pages = tier.capacity.pages(config.engine.page_tokens, page_bytes)
        elif name == "vram":
            pages = int(free_vram_bytes / page_bytes)
        else:
            raise InputError(f"tiers.{name}.capacity: only vram can be auto; write a size")
        if 2**63 <= pages * page_bytes * config.workers < inf:
            raise InputError(f"tiers.{name}.capacity: too large to add up; write unlimited")
        specs.append(
            TierSpec(
                name=name,
                capacity_pages=pages,
                ttl_s=tier.ttl.seconds,
                read_bytes_per_s=_read_bytes_per_s(tier),
                write_bytes_per_s=tier.write_bandwidth.bytes_per_s,
                latency_s=tier.latency.seconds,
                shared_by=min(tier.shared_by, config.workers),
                spill_watermark=tier.spill_watermark,
                page_bytes=page_bytes,
                in_memory=name in _HOST_NAMES,
                path=tier.path,
                usd_per_gb_month=tier.usd_per_gb_month or 0.0,
                endurance=tier.endurance or inf,
            )
        )
    _check_sharing(specs, config.workers)
    return specs


def _read_bytes_per_s(tier: TierConfig) -> float:
    assert tier.read_bandwidth
    return tier.read_bandwidth.bytes_per_s


def _complete(name: str, tier: TierConfig, page_bytes: int) -> TierConfig:
    if name not in _BY_NAME and tier.read_bandwidth is None:
        _refuse_misspelling(name)
    values = {key: v for key, v in msgspec.structs.asdict(tier).items() if v is not None}
    measured = _measured(name, tier.calibration, page_bytes) if tier.calibration else {}
    tier = msgspec.structs.replace(_BY_NAME.get(name, _OTHER), **measured | values)
    if tier.capacity is None:
        raise InputError(f"tiers.{name}.capacity is missing; a new tier needs one, such as 256GB")
    return tier


def _measured(name: str, file: CalibrationFile, page_bytes: int) -> dict[str, Any]:
    rates = file.calibration.host if name in _HOST_NAMES else file.calibration.ssd
    if rates is None or name == "vram":
        raise InputError(f"tiers.{name}.calibration: {file} has no rates for this tier; remove it")

    def bandwidth(bytes_per_s: float) -> Bandwidth:
        return Bandwidth(f"{1e-9 / (1 / bytes_per_s + rates.page_s / page_bytes):.4g}GB/s")

    return {
        "read_bandwidth": bandwidth(rates.read_bytes_per_s),
        "write_bandwidth": bandwidth(rates.write_bytes_per_s),
        "latency": Delay(f"{rates.latency_s * 1e6:.0f}us"),
        "path": rates.path,
    }


def _refuse_misspelling(name: str) -> None:
    """Any name makes a new tier, so a slip of the finger must not."""
    for meant in get_close_matches(name.lower(), ["vram", "ssd"], n=1, cutoff=0.65):
        if meant not in name:
            raise InputError(
                f"unknown tier 'tiers.{name}'; did you mean {meant!r}? "
                f"To add a tier of that name, set tiers.{name}.read_bandwidth too"
            )


def _check_sharing(specs: list[TierSpec], workers: int) -> None:
    if specs[0].shared_by != 1:
        raise InputError("tiers.vram.shared_by: each worker has its own VRAM; leave this at 1")
    for upper, lower in pairwise(specs):
        if lower.shared_by % upper.shared_by and lower.shared_by != workers:
            raise InputError(
                f"tiers.{lower.name}.shared_by: a device spills to one device below it, so make "
                f"this a multiple of tiers.{upper.name}.shared_by ({upper.shared_by})"
            )
