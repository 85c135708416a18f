"""Times a real model's first token after a miss, a cold SSD hit and a VRAM hit. Linux only."""

import argparse
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from statistics import median

import torch
from matplotlib.figure import Figure

from benchmarks.disk_peers import forget_cached
from kvsim.calibration.timing import time_s
from kvsim.store import devices, folder
from kvsim.store.hf import CachedModel, load_model
from kvsim.store.layout import DTYPES
from kvsim.units import format_seconds

QUESTION_TOKENS = 16  # follow each prefix, and are always computed
CASES = {"miss": None, "SSD hit": "ssd", "VRAM hit": "vram"}


def measure(cached: CachedModel, tokens: int, rounds: int, place: Path) -> dict[str, float]:
    times = defaultdict(list)
    vocabulary = cached.model.get_input_embeddings().num_embeddings

    def first_token(ids: torch.Tensor, case: str) -> None:
        match = cached.resume(ids).match
        if (match.tier, match.tokens) != (CASES[case], tokens * (case != "miss")):
            raise SystemExit(f"expected a {case} of {tokens} tokens, not {match}")

    for _ in range(rounds):
        ids = torch.randint(vocabulary, (tokens + QUESTION_TOKENS,))
        for case in CASES:
            if case == "SSD hit":
                cached.prefill(ids[:tokens])
                cached.store.offload()
                forget_cached(place)
            times[case].append(time_s(partial(first_token, ids, case), cached.store.device))
    return {case: median(seconds) for case, seconds in times.items()}


def plot(times: dict[int, dict[str, float]], title: str, path: Path) -> None:
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for case, marker in zip(CASES, "os^", strict=True):
        axes.loglog(
            list(times), [row[case] * 1e3 for row in times.values()], marker=marker, label=case
        )
    axes.set(title=title, xlabel="Cached prefix (tokens)", ylabel="Time to first token (ms)")
    axes.set_xticks(list(times), [f"{tokens:,}" for tokens in times])
    axes.set_xticks([], minor=True)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend()
    figure.savefig(path, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", choices=["bf16", "fp16", "fp32"], help="default: fp32 on a CPU")
    parser.add_argument("--disk", help="a folder on the disk; default: your cache folder")
    parser.add_argument("--device")
    parser.add_argument("--longest", type=int, default=4096, help="the longest prefix, in tokens")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, default=Path("first_token.png"))
    arguments = parser.parse_args()
    device, parent = devices.choose_device(arguments.device), folder.locate(arguments.disk)
    dtype = arguments.dtype or ("fp32" if device == devices.CPU else "bf16")
    model = load_model(arguments.model, device, DTYPES[dtype])
    lengths = [2**power for power in range(4, arguments.longest.bit_length())]
    size = f"{lengths[-1] + QUESTION_TOKENS} tokens"
    parent.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    with (
        tempfile.TemporaryDirectory(dir=parent) as place,
        CachedModel(model, vram=size, ssd=size, path=place) as cached,
    ):
        measure(cached, lengths[0], 1, Path(place))  # warms the model up
        times = {n: measure(cached, n, arguments.rounds, Path(place)) for n in lengths}

    title = f"Measured: {arguments.model}, {dtype}, {devices.device_name(device)}"
    print(f"{title}, median of {arguments.rounds} rounds\n")
    print(f"| Prefix | {' | '.join(CASES)} | An SSD hit saves |\n|---|---|---|---|---|")
    for tokens, row in times.items():
        cells = " | ".join(map(format_seconds, row.values()))
        print(f"| {tokens:,} | {cells} | {1 - row['SSD hit'] / row['miss']:.1%} |")
    losing = [tokens for tokens, row in times.items() if row["SSD hit"] >= row["miss"]]
    winning = [tokens for tokens in lengths if tokens > max(losing, default=0)]
    reach = f"from {winning[0]:,} tokens on" if winning else "at no length tried"
    print(f"\nLoading beats recomputing {reach}.")
    plot(times, f"{title}\nLoading beats recomputing {reach}", arguments.plot)


if __name__ == "__main__":
    main()
