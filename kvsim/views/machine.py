"""Measurements of this machine: a live replay's, and a calibration's."""

import shlex

from kvsim.config.calibration import Calibration
from kvsim.units import format_bytes, format_seconds
from kvsim.views.document import Document, Rows, Section, Summary


def live_section(summary: Summary) -> Section:
    live = summary["live"]
    names = ", ".join(n if n == "CPU" else f"{n} ({d})" for d, n in live["devices"].items())
    remarks = [
        f"Real tensors on {names}: {format_bytes(summary['verified_bytes'])} reloaded bit for bit, "
        f"{summary['corrupt_blocks']:,} corrupt blocks"
    ]
    for name, tier in live["tiers"].items():
        if "path" in tier:
            remarks.append(f"{name}: {tier['path']}, {tier['file_system']} on {tier['device']}")
    return Section("Measured with real tensors", _live_rows(live), remarks=remarks)


def _live_rows(live: Summary) -> list[Rows]:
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
    return [transfers, first]


def calibration_document(calibration: Calibration, path: str) -> Document:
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
    saved = f"Saved. Use it with: kvsim run {options}"
    return Document(lines, [saved], notes=list(calibration.notes))


def _rate(bytes_per_s: float) -> str:
    return f"{format_bytes(bytes_per_s)}/s"


def _compared(times: Summary) -> list[str]:
    measured_s, simulated_s = times["measured_s"], times["simulated_s"]
    if simulated_s is None:
        return [format_seconds(measured_s), "", ""]
    error = f"{simulated_s / measured_s - 1:+.0%}"
    return [format_seconds(measured_s), format_seconds(simulated_s), error]
