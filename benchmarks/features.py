"""Times every feature, from the command line and from Python, on an input and on ten times that.

Exits with status 1 if a feature grows over 12 times, or an awkward shape costs over 5 times the
usual for each request. Each is timed once; a case that misses gets the median of five rounds.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.cases import Case, all_cases
from benchmarks.formats import FORMATS
from benchmarks.processes import Cost, apart, compile_kvsim, measure
from benchmarks.traffic import Traffic

MOST_GROWTH, MOST_OVER_USUAL = 12, 5
_NOISE_MIB = 10  # a smaller rise in memory is mostly the allocator's rounding
_KVSIM = [sys.executable, "-m", "kvsim"]


@dataclass(frozen=True, slots=True)
class Timing:
    size: int
    command: Cost | None  # the whole process
    call_s: float  # the Python call alone
    call_mib: float


def _write(format: str, shape: Traffic, size: int, folder: str) -> str:
    return str(FORMATS[format][0](shape(size), Path(folder)))


class Bench:
    def __init__(self, folder: str) -> None:
        self._new_folder: Callable[[], str] = lambda: tempfile.mkdtemp(dir=folder)
        self._input = cache(self._write_input)

    def time(self, case: Case, size: int, rounds: int) -> Timing:
        """The median round."""
        commands, calls = [], []
        for _ in range(rounds):
            command, call = self._both_ways(case, size)
            commands += [measure(command)] if command else []
            warm_up = self._both_ways(case, max(2, size // 50))[1]
            both = map(json.dumps, (warm_up, call))
            output = subprocess.check_output([sys.executable, "-m", "benchmarks.one_call", *both])
            calls.append(tuple(map(float, output.split())))
        commands.sort(key=lambda cost: cost.cpu_s)
        return Timing(
            size, commands[rounds // 2] if commands else None, *sorted(calls)[rounds // 2]
        )

    def _write_input(self, format: str, shape: Traffic, size: int) -> str:
        return apart(_write, format, shape, size, self._new_folder())

    def _both_ways(self, case: Case, size: int) -> tuple[list[str], list[Any]]:
        """The same work as a command, and as a function with its arguments and keywords."""
        if case.command == "store":
            return [], ["store", [size, self._new_folder()], {}]
        settings = json.loads(json.dumps(case.settings).replace("{n}", str(size)))
        paths = [self._input(case.format, case.shape, size)] if case.format else []
        if paths and case.command != "audit":
            settings["trace"] = paths.pop()
        command = [*_KVSIM, case.command, *paths]
        for key, value in settings.items():
            command += ["--set", f"{key}={json.dumps(value)}"]
        if case.command == "sweep":
            command, settings = [*command, "--jobs", "1"], settings | {"jobs": 1}
        if case.saves:
            command += ["--out", out := self._new_folder()]
            settings["out"] = self._new_folder()
        if case.reports:
            measure(command)
            return [*_KVSIM, "report", out], ["report", [out], {}]
        return command, [case.command, paths, settings]


def judge(case: Case, small: Timing, large: Timing, usual: Timing | None) -> tuple[str, str | None]:
    """The case's row, and the target that it misses."""
    growths = [large.call_s / small.call_s, large.call_mib / max(small.call_mib, _NOISE_MIB)]
    command = ""
    if small.command and large.command:
        a, b = small.command, large.command
        growths += [b.cpu_s / a.cpu_s, b.peak_mib / a.peak_mib]
        command = f"{a.cpu_s:.2f}, {b.cpu_s:.2f} s; {a.peak_mib:.0f}, {b.peak_mib:.0f} MiB"
    call = (
        f"{small.call_s:.2f}, {large.call_s:.2f} s; {small.call_mib:.0f}, {large.call_mib:.0f} MiB"
    )
    each_s = large.call_s / large.size
    over = each_s / (usual.call_s / usual.size) if usual else 0
    cells = (
        *(case.name, f"{large.size:,}", command, call, f"{max(growths):.1f}"),
        *(f"{each_s * 1e6:,.0f}", f"{over:.1f}" if over else ""),
    )
    miss = None
    if over > MOST_OVER_USUAL:
        miss = f"{case.name} costs {over:.1f} times the usual"
    elif max(growths) > MOST_GROWTH and not usual:
        miss = f"{case.name} grows {max(growths):.1f} times"
    return f"| {' | '.join(cells)} |", None if case.needs_more else miss


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--size", type=int, default=50_000, help="requests in the larger input")
    arguments = parser.parse_args()
    cases = {case.name: case for case in all_cases()}
    chosen = [case for case in cases.values() if re.search(arguments.only, case.name)]
    if not chosen:
        parser.error(f"no case matches; they are: {'; '.join(cases)}")
    compile_kvsim()
    print("Measured: CPU time and peak memory, on a tenth of the size and on all of it\n")
    print("| Case | Size | Command | Python call | Growth | µs each | Times the usual |")
    print("|---|---|---|---|---|---|---|")
    misses = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder)

        @cache
        def timing(name: str, part: float, rounds: int) -> Timing:
            case = cases[name]
            return bench.time(case, max(2, round(arguments.size * case.share * part)), rounds)

        for case in chosen:
            for rounds in (1, 5):
                small, large = (timing(case.name, part, rounds) for part in (0.1, 1))
                usual = timing(case.usual, 1, rounds) if case.usual else None
                row, miss = judge(case, small, large, usual)
                if miss is None:
                    break
            print(row, flush=True)
            misses += [miss] if miss else []
    print("".join(f"\nMISSED: {miss}" for miss in misses) or "\nEvery target is met.")
    return 1 if misses else 0


if __name__ == "__main__":
    raise SystemExit(main())
