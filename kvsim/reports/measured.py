"""Measurements of this machine for the terminal: a live replay's, and a calibration's."""

import shlex
from collections.abc import Iterator
from typing import Any

from kvsim.config.calibration import Calibration
from kvsim.reports.console import BOLD, Part, Styled, show, warnings
from kvsim.results.display import Rows
from kvsim.units import format_bytes, format_seconds


def live_parts(summary: dict[str, Any]) -> Iterator[Part]:
    live = summary["live"]
    names = ", ".join(n if n == "CPU" else f"{n} ({d})" for d, n in live["devices"].items())
    checked = (
        f": {format_bytes(summary['verified_bytes'])} reloaded bit for bit, "
        f"{summary['corrupt_blocks']:,} corrupt blocks"
    )
    yield Styled(f"Real tensors on {names}", BOLD, checked)
    for name, tier in live["tiers"].items():
        if "path" in tier:
            yield f"{name}: {tier['path']}, {tier['file_system']} on {tier['device']}"
    yield from live_rows(live)


def live_rows(live: dict[str, Any]) -> list[Rows]:
    """Tables of measured beside simulated times."""
    transfers = [["Transfers", "Count", "Size", "Measured", "Simulated", "Error", "Rate"]]
    for name, tier in live["tiers"].items():
        for kind, label in (("spills", "Spills to"), ("loads", "Loads from")):
            if (moved := tier.get(kind)) and moved["transfers"]:
                counts = (f"{moved['transfers']:,}", format_bytes(moved["size_bytes"]))
                rate = _rate(moved["size_bytes"] / moved["measured_s"])
                transfers.append([f"{label} {name}", *counts, *_compared(moved), rate])
    first = [["First token, served alone", "Requests", "Measured", "Simulated", "Error"]]
    for name, times in live["ttft_alone_s"].items():
        label = "Miss" if name == "miss" else f"Hit in {name}"
        first.append([label, f"{times['requests']:,}", *_compared(times)])
    return [rows for rows in (transfers, first) if rows[1:]]


def print_calibration(calibration: Calibration, path: str) -> None:
    gpu = calibration.gpu
    verb = "Measured on" if gpu.source == "measured" else "Assumed for"
    lines = [
        f"{verb} {gpu.name}, with {format_bytes(gpu.memory_bytes)} of memory",
        f"  Compute: {gpu.flops / 1e12:.3g} TFLOP/s in bf16"
        + f", {gpu.flops * gpu.fp8_speed_up / 1e12:,.0f} in fp8" * (gpu.fp8_speed_up > 1),
        f"  Memory: {_rate(gpu.memory_bytes_per_s)}",
    ]
    if gpu.link_bytes_per_s:
        lines.append(f"  Link between GPUs: {_rate(gpu.link_bytes_per_s)}")
    keys = ["gpu"]
    for name, tier in (("host", calibration.host), ("ssd", calibration.ssd)):
        if tier:
            keys += [f"tiers.{name}"] * bool(tier.path)
            lines.append(
                f"  {name}: loads {_rate(tier.read_bytes_per_s)}, spills "
                f"{_rate(tier.write_bytes_per_s)}, latency {format_seconds(tier.latency_s)}, "
                f"{format_seconds(tier.page_s)} a page"
            )
            lines += [f"    {tier.path}, {tier.file_system} on {tier.device}"] * bool(tier.path)
    for times in calibration.model_times:
        step = times.step_time
        prefill = format_seconds(step.prefill_s(0, 2048, 2048))
        lines.append(
            f"{times.model} on {times.gpus} GPU, fitted to {times.source}: {prefill} "
            f"to prefill 2,048 tokens, then {format_seconds(step.step_s(1, 1, 2048, 0))} a token"
        )
    options = " ".join(f"--set {key}={shlex.quote(path)}" for key in keys)
    show([*lines, *warnings(calibration.notes), "", f"Saved. Use it with: kvsim run {options}"])


def _rate(bytes_per_s: float) -> str:
    return f"{format_bytes(bytes_per_s)}/s"


def _compared(times: dict[str, Any]) -> list[str]:
    measured_s, simulated_s = times["measured_s"], times["simulated_s"]
    if simulated_s is None:
        return [format_seconds(measured_s), "", ""]
    error = f"{simulated_s / measured_s - 1:+.0%}"
    return [format_seconds(measured_s), format_seconds(simulated_s), error]
