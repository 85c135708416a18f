"""Times whole processes side by side."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from resource import struct_rusage
from statistics import median
from typing import Any

import kvsim

# ru_maxrss is in bytes on macOS, and in KiB elsewhere.
_RSS_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True, slots=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mib: float


def peak_mib(usage: struct_rusage) -> float:
    return usage.ru_maxrss * _RSS_BYTES / 2**20


def compile_kvsim() -> None:
    """As pip does for any peer. An editable install may have no bytecode."""
    compileall.compile_dir(os.path.dirname(kvsim.__file__), quiet=1)


def apart[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call it in another process, because a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def measure(command: Sequence[str]) -> Cost:
    """User and system time, and peak memory, of one run in a scratch folder."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        start_s = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start_s
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()}")
    return Cost(usage.ru_utime + usage.ru_stime, wall_s, peak_mib(usage))


def interleave(commands: Mapping[str, Sequence[str]], rounds: int) -> dict[str, Cost]:
    """The median cost of each command. They take turns, so that noise falls on all alike."""
    runs = [{name: measure(command) for name, command in commands.items()} for _ in range(rounds)]
    return {
        name: Cost(*map(median, zip(*(astuple(run[name]) for run in runs), strict=True)))
        for name in commands
    }
