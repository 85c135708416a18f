"""Times one call of kvsim from Python, in a process of its own, once everything is imported.

It takes two calls as JSON, a small one to warm up with and the one to time, and prints the
seconds of CPU and the MiB by which the second raised the peak.
"""

import json
import logging
import resource
import sys
import time
from typing import Any

lazy import torch

import kvsim
from benchmarks.processes import peak_mib
lazy from kvsim.store import KVStore, Layout


def use_store(prompts: int, path: str) -> None:
    """Tiny pages, so that this times the bookkeeping. `store_throughput` times the bytes."""
    layout = Layout("tiny", layers=1, kv_heads=1, head_dim=8)
    kv, ticks = torch.zeros(layout.shape(256), dtype=layout.dtype), iter(range(1 << 40))
    with KVStore(layout, vram="16384 tokens", path=path, clock=lambda: next(ticks) / 10) as store:
        for number in range(prompts):
            store.put([*range(64), *[number] * 192], kv)
            store.get([*range(64), *[max(0, number - 100)] * 192])


def call(name: str, arguments: list[Any], keywords: dict[str, Any]) -> None:
    (use_store if name == "store" else getattr(kvsim, name))(*arguments, **keywords)


def main() -> None:
    logging.disable()
    warm_up, timed = map(json.loads, sys.argv[1:])
    call(*warm_up)
    before_mib, start_s = peak_mib(resource.getrusage(resource.RUSAGE_SELF)), time.process_time()
    call(*timed)
    cpu_s = time.process_time() - start_s
    print(cpu_s, peak_mib(resource.getrusage(resource.RUSAGE_SELF)) - before_mib)


if __name__ == "__main__":
    main()
