"""Times a 100-point sweep beside one run of Dynamo's replay, and on one core beside two."""

import sys
from statistics import median

from benchmarks.processes import measure
from benchmarks.versus_dynamo import CONFIG, dynamo_command, prepare

ROUTERS = "sweep.router=sticky,cache_aware,round_robin,least_loaded"
SWEEPS = {
    "VRAM only, as Dynamo replays it": [
        *(str(CONFIG), "--set", ROUTERS, "--set"),
        "sweep.tiers.vram.capacity={from: 256k tokens, to: 640k tokens, points: 25}",
    ],
    "VRAM and SSD, the default": [
        *("--set", ROUTERS, "--set"),
        "sweep.tiers.ssd.capacity={from: 100GB, to: 2500GB, points: 25}",
    ],
}


def main() -> int:
    python, trace, rounds = prepare(__doc__)
    print("| Sweep | CPU time | In Dynamo runs | One core | Two cores | Times faster |")
    print("|---|---|---|---|---|---|")
    met = True
    for name, options in SWEEPS.items():
        command = [sys.executable, "-m", "kvsim", "sweep", *options, "--trace", str(trace)]
        costs, peer_s = [], []
        for jobs in "12":
            peer_s += [measure(dynamo_command(python, trace, 512)).cpu_s for _ in range(rounds)]
            costs.append(measure([*command, "--out", "out", "--jobs", jobs]))
        one, two = costs
        runs, speed_up = two.cpu_s / median(peer_s), one.wall_s / two.wall_s
        met &= runs < 15 and speed_up >= 1.7
        print(
            f"| {name} | {two.cpu_s:.0f} s | {runs:.1f} | {one.wall_s:.0f} s | {two.wall_s:.0f} s "
            f"| {speed_up:.2f} |"
        )
    print(
        f"\n{'met' if met else 'MISSED'}: under 15 Dynamo runs, and 1.7 times faster on two cores"
    )
    return 0 if met else 1


if __name__ == "__main__":
    raise SystemExit(main())
