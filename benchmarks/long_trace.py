"""Replays ten million requests beside 120,000, both made of copies of a Mooncake trace."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import mean

import msgspec

from benchmarks.processes import apart, compile_kvsim, measure

_RUN = (sys.executable, "-m", "kvsim", "run")
_SHORT_COPIES = 10


def write_copies(source: Path, target: Path, copies: int) -> int:
    """Copies of the trace, one after another in time, each with block ids of its own.

    Return the number of requests.
    """
    rows = msgspec.json.Decoder().decode_lines(source.read_bytes())
    span_ms = max(row["timestamp"] for row in rows) + 1000
    ids = 1 + max(max(row["hash_ids"]) for row in rows)
    with target.open("wb") as file:
        for copy in range(copies):
            shifted = [
                row
                | {
                    "timestamp": row["timestamp"] + copy * span_ms,
                    "hash_ids": [block + copy * ids for block in row["hash_ids"]],
                }
                for row in rows
            ]
            file.write(msgspec.json.Encoder().encode_lines(shifted))
    return copies * len(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="Mooncake's conversation_trace.jsonl")
    parser.add_argument("--copies", type=int, default=832, help="default: ten million requests")
    parser.epilog = "Other options go to `kvsim run`, which starts in a scratch folder."
    arguments, options = parser.parse_known_args()
    compile_kvsim()
    with tempfile.TemporaryDirectory() as folder:

        def runner(copies: int) -> Callable[[], tuple[float, float]]:
            path = Path(folder, f"{copies}.jsonl")
            requests = apart(write_copies, arguments.trace, path, copies)

            def run() -> tuple[float, float]:
                cost = measure([*_RUN, "--trace", str(path), *options])
                each_us, mib = cost.cpu_s / requests * 1e6, cost.peak_mib
                print(f"{requests:,}: {cost.cpu_s:.1f} s, {each_us:.0f} µs each, {mib:,.0f} MiB")
                return each_us, mib

            return run

        short, long = runner(_SHORT_COPIES), runner(arguments.copies)
        print("Measured: requests, CPU time and peak memory of the whole process")
        before, (long_us, peak_mib), after = short(), long(), short()
    ratio = long_us / mean([before[0], after[0]])
    met = ratio <= 1.5 and peak_mib <= 4096
    print(f"{'met' if met else 'MISSED'}: in 4 GiB, at up to 1.5 times the cost each ({ratio:.2f})")
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
