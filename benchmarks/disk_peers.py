"""Other ways to put blocks of KV on a disk and get them back, and the disk's own speed."""

import json
import os
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from kvsim.store import devices

type Mover = Callable[[Path, Tensor], object]


def fio_s(folder: Path, size_bytes: int, write: bool) -> float:
    job = ["--rw=write", "--bs=2m", "--iodepth=4", "--end_fsync=1"]
    job = job if write else ["--rw=read", "--bs=4m", "--iodepth=2"]
    command = ["fio", "--name=c", "--filename=fio", f"--size={size_bytes}", "--direct=1"]
    command += ["--ioengine=libaio", "--iomem_align=2m", "--output-format=json", *job]
    environment = os.environ | {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    done = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    rate = json.loads(done.stdout)["jobs"][0]["write" if write else "read"]["bw_bytes"]
    return size_bytes / float(rate)


def forget_cached(folder: Path) -> None:
    """Drop a folder's files from the page cache, so that the next read is cold."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _direct(path: Path, block: Tensor, flags: int) -> None:
    host = block if block.device == devices.CPU else devices.host_memory(len(block), devices.CPU)
    file = os.open(path, flags | os.O_DIRECT, 0o600)
    if flags:
        os.write(file, host.copy_(block).numpy().data)
    else:
        os.readv(file, [host.numpy().data])
        block.copy_(host)
    os.close(file)


# Each has a file for every block: (threads, how to write one, how to read one).
PEERS: dict[str, tuple[int, Mover, Mover]] = {
    "torch.save": (
        1,
        lambda path, block: torch.save(block.clone(), path),  # a view would save its whole pool
        lambda path, block: block.copy_(torch.load(path)),
    ),
    "safetensors": (
        1,
        lambda path, block: save_file({"kv": block}, path),
        lambda path, block: block.copy_(load_file(path)["kv"]),
    ),
    "direct I/O, 16 threads": (
        16,
        lambda path, block: _direct(path, block, os.O_WRONLY | os.O_CREAT),
        lambda path, block: _direct(path, block, os.O_RDONLY),
    ),
}


def move_blocks(move: Mover, threads: int, folder: Path, blocks: Tensor) -> None:
    paths = [folder / str(number) for number in range(len(blocks))]
    if threads == 1:
        list(map(move, paths, blocks))
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(move, paths, blocks))
