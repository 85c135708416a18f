"""Times a whole audit beside a loop that only calls `json.loads`, on refilled transcripts."""

import argparse
import json
import re
import sys
import sysconfig
import tempfile
from itertools import count
from pathlib import Path
from random import Random

from benchmarks.processes import compile_kvsim, interleave

LOOP = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    for line in path.open():
        json.loads(line)
"""


def write_copies(source: Path, target: Path, size_bytes: float) -> None:
    """Copies with ids and years of their own, and source code in place of each "[text]"."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    corpus, random = "".join(path.read_text() for path in files), Random(0)

    def some_text(_: object) -> str:
        start = random.randrange(len(corpus))
        return json.dumps(corpus[start : start + int(random.lognormvariate(7.4, 1.1))])

    for copy in count():
        for number, path in enumerate(source.rglob("*.jsonl")):
            text = re.sub(r'("msg_|"sessionId":")', rf"\g<1>{copy}", path.read_text())
            text = re.sub(r'(?<="timestamp":")\d{4}', lambda m: str(int(m[0]) + 2 * copy), text)  # noqa: B023
            text = re.sub(r'"\[text\]"', some_text, text)
            size_bytes -= (target / f"{copy}-{number}.jsonl").write_text(text)
            if size_bytes <= 0:
                return


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transcripts", type=Path, help='a folder, whose text is "[text]"')
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if not any(path.stat().st_size for path in arguments.transcripts.rglob("*.jsonl")):
        parser.error(f"{arguments.transcripts} has no transcripts")
    compile_kvsim()
    with tempfile.TemporaryDirectory() as folder:
        write_copies(arguments.transcripts, Path(folder), arguments.megabytes * 1e6)
        commands = {
            "json.loads": [sys.executable, "-c", LOOP, folder],
            "kvsim audit": [sys.executable, "-m", "kvsim", "audit", folder],
        }
        costs = interleave(commands, arguments.rounds)
    print(f"Measured on {arguments.megabytes:,} MB")
    for name, cost in costs.items():
        print(f"{name}: {cost.wall_s:.2f} s, {cost.cpu_s:.2f} s of CPU, {cost.peak_mib:.0f} MiB")
    return 0 if costs["kvsim audit"].wall_s <= costs["json.loads"].wall_s else 1


if __name__ == "__main__":
    raise SystemExit(main())
