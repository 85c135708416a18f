"""Finds the cheapest set-up that meets the targets, and the highest rate that one sustains.

Every figure here comes from a full replay. More workers and more capacity are assumed to help, so
each is found by bisection.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from msgspec import Struct

from kvsim.config.loading import Setting, build_config, checked_settings
from kvsim.config.resolve import build_setup
from kvsim.config.schema import TargetsConfig
from kvsim.runner import simulate
from kvsim.traces.assemble import Trace
from kvsim.units import format_seconds

_MOST_WORKERS = 1024
_RUNNERS_UP = 2


class Trial(Struct, frozen=True):
    settings: dict[str, Any]  # what it changes in the config
    hit_rate: float
    ttft_p99_s: float | None
    usd_per_hour: float | None
    usd_per_million_tokens: float | None
    overloaded: bool
    meets_targets: bool
    notes: list[str]


class Searcher:
    """Replays changes to one config, each at most once."""

    def __init__(
        self,
        settings: list[Setting],
        trace: Trace,
        targets: TargetsConfig,
        progress: Callable[[int], None],
    ) -> None:
        self.trials: dict[str, Trial] = {}
        self._settings = settings
        self._trace = trace
        self._least_hit_rate = targets.hit_rate.share if targets.hit_rate else 0.0
        self._most_ttft_s = targets.ttft_p99.seconds if targets.ttft_p99 else inf
        self._progress = progress

    def trial(self, changes: dict[str, Any]) -> Trial:
        if (key := repr(changes)) not in self.trials:
            config = build_config(self._settings + checked_settings(changes))
            summary = simulate(config, build_setup(config), self._trace).summary
            rate, ttft_s, overloaded = (
                summary["hit_rate"],
                summary["ttft_s"]["p99"],
                summary["overloaded"],
            )
            meets = (
                rate >= self._least_hit_rate
                and (ttft_s or 0) <= self._most_ttft_s
                and not overloaded
            )
            costs = (summary["hardware_usd_per_hour"], summary["hardware_usd_per_million_tokens"])
            self.trials[key] = Trial(
                changes, rate, ttft_s, *costs, overloaded, meets, summary["notes"]
            )
            self._progress(len(self.trials))
        return self.trials[key]

    def cheapest(
        self,
        workers: int,
        tiers: Callable[[int], Sequence[dict[str, Any]]],
        shorter: Sequence[dict[str, Any]],
    ) -> tuple[list[Trial], str | None]:
        """The best set-ups, cheapest first; or else what binds.

        `tiers(workers)` lists the tiers' settings from the least to the most that could help, and
        `shorter` lists TTLs to try for the winner.
        """

        def roomiest(count: int) -> Trial:
            return self.trial({"workers": count} | tiers(count)[-1])

        too_few = 0
        while not self._fast_enough(trial := roomiest(workers)):
            too_few, workers = workers, 2 * workers
            before_s = trial.ttft_p99_s or 0
            stuck = not trial.overloaded and (roomiest(workers).ttft_p99_s or 0) > 0.95 * before_s
            if workers > _MOST_WORKERS or (stuck and not self._fast_enough(roomiest(workers))):
                return [], self._latency_binds(roomiest(workers))
        counts = range(too_few + 1, workers)
        fewest = (
            too_few + 1 + bisect_left(counts, True, key=lambda n: self._fast_enough(roomiest(n)))
        )
        # More workers also bring more VRAM, which can be what the hit rate lacks.
        too_few = workers = fewest
        while not (trial := roomiest(workers)).meets_targets and workers < _MOST_WORKERS:
            too_few, workers = workers, 2 * workers
            if roomiest(workers).hit_rate < trial.hit_rate + 0.001:
                break
        if workers > fewest and roomiest(workers).meets_targets:
            counts = range(too_few + 1, workers)
            fewest = (
                too_few + 1 + bisect_left(counts, True, key=lambda n: roomiest(n).meets_targets)
            )
        found = []
        for count in range(fewest, fewest + 1 + _RUNNERS_UP):
            if roomiest(count).meets_targets:
                choices = [{"workers": count} | choice for choice in tiers(count)]
                found.append(self._first_to_meet(choices))
        if not found:
            return [], (
                f"Hit rate binds: with the {fewest} workers that the load needs, and all the "
                f"capacity that could help, it is {roomiest(fewest).hit_rate:.1%}. Routing, "
                "parallel requests or the tiers' write bandwidth lose the rest."
            )
        found.sort(key=lambda trial: trial.usd_per_hour or 0)
        best = found[0].settings
        if shorter and shorter[0].keys() <= best.keys():
            found[0] = self._first_to_meet([*(best | ttl for ttl in shorter), best])
        return found, None

    def highest_rate(self, rate: float, warmup_s: float) -> float | None:
        """The most that the trace can be sped up within the latency target, to about 3%."""
        # Every trial leaves out the same requests.
        arrivals_s = self._trace.requests.arrivals_s
        first_s = arrivals_s[bisect_left(arrivals_s, warmup_s, key=lambda time_s: time_s / rate)]
        low, high = 0.0, inf
        while high > 1.03 * low and 1 / 64 <= rate <= 4096:
            warmup = {"warmup": f"{first_s / rate!r}s"} if first_s else {}
            trial = self.trial({"trace.rate": rate} | warmup)
            low, high = (rate, high) if self._fast_enough(trial) else (low, rate)
            rate = round(2 * low if high == inf else (low * high) ** 0.5 or high / 2, 4)
        return low or None

    def _fast_enough(self, trial: Trial) -> bool:
        return (trial.ttft_p99_s or 0) <= self._most_ttft_s and not trial.overloaded

    def _first_to_meet(self, choices: Sequence[dict[str, Any]]) -> Trial:
        """The last choice must meet the targets."""
        index = bisect_left(choices[:-1], True, key=lambda choice: self.trial(choice).meets_targets)
        return self.trial(choices[index])

    def _latency_binds(self, trial: Trial) -> str:
        if trial.overloaded:
            return (
                f"Load binds: even {trial.settings['workers']:,} workers are overloaded, since "
                "routing or a shared tier holds requests up. Try another router, or faster tiers."
            )
        return (
            f"Time to first token binds: its p99 is {format_seconds(trial.ttft_p99_s or 0)} with "
            f"{trial.settings['workers']} workers, since the longest prompts take that long by "
            "themselves. Raise gpus_per_worker, or choose a faster gpu."
        )
