"""Times a whole audit beside a loop that only calls `json.loads`, on made-up transcripts."""

import argparse
import json
import sys
import sysconfig
import tempfile
from datetime import UTC, datetime
from pathlib import Path
from random import Random
from typing import Any
from uuid import UUID

from benchmarks.processes import interleave

LOOP = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    for line in path.open():
        json.loads(line)
"""


def write_session(path: Path, random: Random, corpus: str, start_s: float) -> None:
    """As in Claude Code: a line for each block, and a tool's output both as sent and as data."""

    parent: str | None = None

    def some(median: int) -> str:
        start = random.randrange(len(corpus))
        return corpus[start : start + int(median * random.lognormvariate(0, 1.1))]

    def write(kind: str, message: dict[str, Any], **more: Any) -> None:
        nonlocal parent
        line = {"parentUuid": parent, "isSidechain": False, "cwd": "/project", "version": "2.1.0"}
        parent = str(UUID(int=random.getrandbits(128)))
        moment = datetime.fromtimestamp(time_s, UTC).isoformat()
        line |= {"sessionId": path.stem, "type": kind, "uuid": parent, "timestamp": moment}
        print(json.dumps(line | {"message": message} | more, separators=(",", ":")), file=file)

    time_s, cached = start_s, 15_000
    with path.open("w") as file:
        for turn in range(random.randint(10, 150)):
            output, pause_s = some(2000), random.choices([9, 200, 900], [90, 7, 3])[0]
            time_s += pause_s
            result = {"type": "tool_result", "tool_use_id": "t", "content": output}
            write("user", {"role": "user", "content": [result]}, toolUseResult={"stdout": output})
            read = cached if pause_s < 300 or not turn else 15_000
            cached += 300 + len(output) // 4
            usage = {"input_tokens": 3, "cache_read_input_tokens": read, "output_tokens": 200}
            usage["cache_creation_input_tokens"] = cached - read
            reply = {"id": f"{path.stem}-{turn}", "model": "claude-opus-4-6", "usage": usage}
            time_s += 4
            write("assistant", reply | {"content": [{"type": "text", "text": some(300)}]})
            write(
                "assistant", reply | {"content": [{"type": "tool_use", "input": {"a": some(300)}}]}
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    corpus, random = "".join(path.read_text() for path in sources), Random(0)
    with tempfile.TemporaryDirectory() as folder:
        size_bytes = sessions = 0
        while size_bytes < arguments.megabytes * 1e6:
            sessions += 1
            path = Path(folder, f"{sessions}.jsonl")
            write_session(path, random, corpus, 1.78e9 + 3000 * sessions)
            size_bytes += path.stat().st_size
        commands = {
            "json.loads": [sys.executable, "-c", LOOP, folder],
            "kvsim audit": [sys.executable, "-m", "kvsim", "audit", folder],
        }
        costs = interleave(commands, arguments.rounds)
    print(f"Measured on {size_bytes / 1e6:,.0f} MB in {sessions:,} sessions")
    for name, cost in costs.items():
        print(f"{name}: {cost.wall_s:.2f} s, {cost.cpu_s:.2f} s of CPU, {cost.peak_mib:.0f} MiB")
    return 0 if costs["kvsim audit"].wall_s <= costs["json.loads"].wall_s else 1


if __name__ == "__main__":
    raise SystemExit(main())
