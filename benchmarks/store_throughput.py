"""Times the store's spill and cold reload beside fio and other ways to save tensors. Linux only.

Every method moves the same bytes between the device's memory and the disk, and a spill ends when
they are synced. Methods take turns, and the first round, which makes the files, is left out.
"""

import argparse
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import torch
from matplotlib.figure import Figure

from benchmarks.disk_peers import PEERS, fio_s, forget_cached, move_blocks
from kvsim.calibration.timing import steady_s, time_s
from kvsim.store import KVStore, Layout, devices, folder

LAYOUTS = {
    "360 KiB": Layout("small", 30, 3, 64),
    "2 MiB": Layout("large", 32, 8, 128),
    "32 MiB": Layout("large", 32, 8, 128, page_tokens=256),
}
STORE, WITH_COPY = "kvsim", "kvsim, and a copy out"
type Times = dict[tuple[str, str], list[float]]  # by (spill or reload, method)


def measure(layout: Layout, pages: int, rounds: int, place: Path, device: torch.device) -> Times:
    tokens = pages * layout.page_tokens
    timed = partial(time_s, device=device)
    blocks = devices.host_memory(pages * layout.page_bytes, devices.CPU).view(pages, -1)
    blocks = blocks.random_().to(device)
    kv = blocks.view(layout.dtype).view(layout.shape(tokens))
    size = f"{tokens} tokens"

    def one_round(store: KVStore, ids: list[int]) -> Iterator[tuple[str, str, float]]:
        if shutil.which("fio"):
            yield "spill", "fio", fio_s(place, blocks.numel(), write=True)
            yield "reload", "fio", fio_s(place, blocks.numel(), write=False)
        store.put(ids, kv)
        yield "spill", STORE, timed(store.offload)
        reloads: dict[str, Callable[[list[int]], object]] = {
            STORE: store.load,
            WITH_COPY: store.get,
        }
        for name, reload in reloads.items():
            forget_cached(place)
            yield "reload", name, timed(partial(reload, ids))
            store.offload()
        for name, (threads, write, read) in PEERS.items():
            files = Path(tempfile.mkdtemp(dir=place))
            spill_s = timed(partial(move_blocks, write, threads, files, blocks))
            yield "spill", name, spill_s + timed(os.sync)
            forget_cached(files)
            yield "reload", name, timed(partial(move_blocks, read, threads, files, blocks))
            shutil.rmtree(files)
            os.sync()

    times: Times = defaultdict(list)
    with KVStore(layout, vram=size, ssd=size, path=place, device=device) as store:
        for number in range(rounds + 1):
            for direction, method, seconds in one_round(store, [number] * tokens):
                times[direction, method] += [seconds] * bool(number)
        if store.stats()["read_tokens_by_tier"]["ssd"] != 2 * (rounds + 1) * tokens:
            raise SystemExit(f"a reload missed: {store.stats()}")
    if device != devices.CPU:
        pinned = devices.host_memory(blocks.numel(), device).view(pages, -1)
        times["reload", "the bus"] = [steady_s(partial(blocks.copy_, pinned), device)]
    return times


def plot(rates: dict[str, dict[tuple[str, str], float]], title: str, path: Path) -> None:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    figure.suptitle(title)
    for axes, direction in zip(
        figure.subplots(1, 2, sharex=True), ("spill", "reload"), strict=True
    ):
        methods = [method for way, method in next(iter(rates.values())) if way == direction]
        for index, (case, rate) in enumerate(rates.items()):
            places = [row + (index - 1) * 0.27 for row in range(len(methods))]
            axes.barh(places, [rate[direction, m] / 1e9 for m in methods], 0.27, label=case)
        axes.set(title=direction.title(), xlabel="GB/s", yticks=range(len(methods)))
        axes.set_yticklabels(methods)
        axes.invert_yaxis()
    figure.legend(*axes.get_legend_handles_labels(), title="Block", loc="outside right center")
    figure.savefig(path, dpi=130)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--disk", help="a folder on the disk; default: your cache folder")
    parser.add_argument("--device")
    parser.add_argument("--mib", type=int, default=1024, help="how much each method moves")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", type=Path, default=Path("store_throughput.png"))
    arguments = parser.parse_args()
    device, parent = devices.choose_device(arguments.device), folder.locate(arguments.disk)
    parent.mkdir(parents=True, exist_ok=True)
    rates = {}
    for case, layout in LAYOUTS.items():
        pages = (arguments.mib << 20) // layout.page_bytes
        with tempfile.TemporaryDirectory(dir=parent) as place:
            times = measure(layout, pages, arguments.rounds, Path(place), device)
        rates[case] = {key: pages * layout.page_bytes / median(t) for key, t in times.items()}

    disk = folder.describe(parent)
    title = f"Measured: {devices.device_name(device)}, {disk.file_system} on {disk.device}"
    print(f"{title}, median of {arguments.rounds} rounds. GB/s, and share of the ceiling:")
    print("the lower of fio's rate and, for a GPU, the bus's.\n")
    print(f"| | Method | {' | '.join(rates)} |\n|{'---|' * (len(rates) + 2)}")
    missed = []
    for direction, method in sorted(rates["2 MiB"], key=lambda key: key[0], reverse=True):
        cells = []
        for case, rate in rates.items():
            ours = rate[direction, method]
            limits = [
                rate[key] for name in ("fio", "the bus") if (key := (direction, name)) in rate
            ]
            cells.append(f"{ours / 1e9:.1f}" + (f" ({ours / min(limits):.2f})" if limits else ""))
            if method == STORE:
                savers = max(rate[direction, name] for name in ("torch.save", "safetensors"))
                if ours < 2.5 * savers:
                    missed.append(f"{direction}, {case}: {ours / savers:.1f} times the best saver")
                if limits and ours < 0.75 * min(limits):
                    missed.append(f"{direction}, {case}: {ours / min(limits):.2f} of the ceiling")
        print(f"| {direction} | {method} | {' | '.join(cells)} |")
    print("\nTargets: 0.75 of the ceiling, and 2.5 times torch.save and safetensors.")
    print("\n".join(f"MISSED {miss}" for miss in missed) or "All are met.")
    if not shutil.which("fio"):
        print("fio is not installed, so the disk's ceiling was not measured.")
    plot(rates, title, arguments.plot)
    return 1 if missed else 0


if __name__ == "__main__":
    raise SystemExit(main())
