"""Compares routers and eviction policies under memory pressure. Every figure is simulated."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import kvsim
from benchmarks.versus_dynamo import CONFIG

POLICIES = [("sticky", "lru"), ("sticky", "likely_reuse"), ("soonest", "likely_reuse")]


def compare(name: str, settings: dict[str, Any]) -> None:
    cells = []
    for router, eviction in POLICIES:
        summary = kvsim.run(CONFIG, settings, router=router, eviction=eviction).summary
        ttft = summary["ttft_s"]
        cells.append(f"{summary['hit_rate']:.1%}, {ttft['mean']:.2f} s, {ttft['p99']:.1f} s")
    tokens = summary["tiers"]["vram"]["capacity_tokens"] / settings["workers"]
    points = kvsim.plan(CONFIG, settings, router="sticky").summary["by_capacity"]
    bounds = [p for p in points if p["clairvoyant_hit_rate"] and p["capacity_tokens"] >= tokens]
    bound = f"{bounds[0]['clairvoyant_hit_rate']:.1%}" if bounds else ""
    print(f"| {name}, {settings['workers']} | {' | '.join(cells)} | {bound} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mooncake", type=Path, help="conversation_trace.jsonl")
    parser.add_argument("weka", type=Path, help="a folder of WEKA's traces")
    arguments = parser.parse_args()
    print("Hit rate, and the mean and p99 time to first token\n")
    print(
        f"| Trace, fleet | {' | '.join(map(', '.join, POLICIES))} | Bound |\n|---|---|---|---|---|"
    )
    lines = arguments.mooncake.read_text().splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        half = Path(folder, "half.jsonl")
        half.write_text("".join(lines[len(lines) // 2 :]))
        for workers in (3, 4, 8):
            compare("Mooncake's second half", {"trace": half, "workers": workers})
    roomy = {"gpu": "h200", "gpus_per_worker": 2, "tiers.vram.capacity": "1048576 tokens"}
    for workers in (1, 2, 4):
        compare(
            "WEKA", {"trace": arguments.weka, "trace.loop": "closed", "workers": workers} | roomy
        )


if __name__ == "__main__":
    main()
