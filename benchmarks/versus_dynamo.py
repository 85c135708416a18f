"""Times kvsim beside NVIDIA Dynamo's Rust replay on the same work, and checks the targets.

The work: 8 workers, each with 460,800 tokens of VRAM, no TTL and no SSD, behind a cache-aware
router, with engine timing. Dynamo is installed in an environment of its own on first use.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.long_trace import write_copies
from benchmarks.processes import apart, compile_kvsim, interleave

DYNAMO, DYNAMO_PYTHON = "ai-dynamo==1.4.2", "python3.12"
CONFIG = Path(__file__).resolve().parents[1] / "configs" / "vllm-vram-only.yaml"
VRAM_TOKENS = 460_800
COPIES = 10


def install_dynamo(folder: Path) -> Path:
    python = folder.absolute() / "bin" / "python"
    if not python.exists():
        if not (older := shutil.which(DYNAMO_PYTHON)):
            raise SystemExit(f"Dynamo does not install on this Python; put {DYNAMO_PYTHON} on PATH")
        subprocess.run([older, "-m", "venv", folder], check=True)
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "--only-binary", ":all:", DYNAMO], check=True
    )
    return python


def kvsim_command(trace: Path, page_tokens: int) -> list[str]:
    return [
        *(sys.executable, "-m", "kvsim", "run", str(CONFIG), "--trace", str(trace)),
        *("--set", "router=cache_aware", "--set", f"engine.page_tokens={page_tokens}"),
    ]


def dynamo_command(python: Path, trace: Path, page_tokens: int) -> list[str]:
    engine = {
        "block_size": page_tokens,
        "num_gpu_blocks": VRAM_TOKENS // page_tokens,
        "max_num_batched_tokens": 8192,
        "max_num_seqs": 256,
    }
    return [
        *(str(python), "-m", "dynamo.replay", str(trace), "--replay-mode", "offline"),
        *("--num-workers", "8", "--router-mode", "kv_router", "--trace-block-size", "512"),
        *("--extra-engine-args", json.dumps(engine)),
    ]


def prepare(about: str | None) -> tuple[Path, Path, int]:
    """Read the command line, and return Dynamo's Python, the trace and the number of rounds."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("trace", type=Path, help="Mooncake's conversation_trace.jsonl")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dynamo-env", type=Path, default=Path(".venv-dynamo"))
    arguments = parser.parse_args()
    if not arguments.trace.is_file():
        parser.error(f"{arguments.trace} is not a file; docs/traces.md says where to get it")
    python, trace = install_dynamo(arguments.dynamo_env), arguments.trace.resolve()
    compile_kvsim()
    os.environ["DYN_LOG"] = "error"
    return python, trace, arguments.rounds


def main() -> int:
    python, trace, rounds = prepare(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        long_trace = Path(folder, "long.jsonl")
        apart(write_copies, trace, long_trace, COPIES)
        cases = {
            "512-token pages": (trace, 512),
            "16-token pages": (trace, 16),
            f"{COPIES} times as long": (long_trace, 512),
        }
        commands = {}
        for case, work in cases.items():
            commands[f"kvsim {case}"] = kvsim_command(*work)
            commands[f"dynamo {case}"] = dynamo_command(python, *work)
        costs = interleave(commands, rounds)

    print(f"Measured: whole process, CPU time, median of {rounds} interleaved rounds\n")
    print("| Case | kvsim | Dynamo | Times faster | kvsim memory | Dynamo memory |")
    print("|---|---|---|---|---|---|")
    pairs = [(costs[f"kvsim {case}"], costs[f"dynamo {case}"]) for case in cases]
    for case, (ours, theirs) in zip(cases, pairs, strict=True):
        print(
            f"| {case} | {ours.cpu_s:.2f} s | {theirs.cpu_s:.2f} s "
            f"| {theirs.cpu_s / ours.cpu_s:.1f} "
            f"| {ours.peak_mib:.0f} MiB | {theirs.peak_mib:.0f} MiB |"
        )
    (base, peer), (fine, fine_peer), (long, long_peer) = pairs
    growth = long.cpu_s / base.cpu_s
    targets = {
        "at least 5 times faster": peer.cpu_s >= 5 * base.cpu_s,
        "at least 10 times faster on the long trace": long_peer.cpu_s >= 10 * long.cpu_s,
        "at most a third of the memory": peer.peak_mib >= 3 * base.peak_mib,
        "at least 8 times faster with 16-token pages": fine_peer.cpu_s >= 8 * fine.cpu_s,
        f"the long trace costs at most 11 times as much ({growth:.1f})": growth <= 11,
    }
    print()
    for target, met in targets.items():
        print(f"{'met' if met else 'MISSED':7}{target}")
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    raise SystemExit(main())
