"""What `kvsim.run` returns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from kvsim.manager.causes import CAUSES
from kvsim.results.summary import ttl_label
from kvsim.sim.job import Job
from kvsim.sim.setup import Setup


class Result:
    """`summary` is what `kvsim run --json` prints, and `rows` has a dict for each request."""

    def __init__(self, summary: dict[str, Any], jobs: Sequence[Job], setup: Setup) -> None:
        self.summary = summary
        self._jobs = jobs
        self._setup = setup

    def __repr__(self) -> str:
        summary = self.summary
        return (
            f"<kvsim.Result: {summary['requests']:,} requests, hit rate {summary['hit_rate']:.2%}>"
        )

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self.summary)).decode()

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """In order of arrival, the warm-up included. `pandas.DataFrame(result.rows)` is a table."""
        return [self._row(job) for job in self._jobs]

    def _row(self, job: Job) -> dict[str, Any]:
        request, lease, setup = job.request, job.usage, self._setup
        assert lease
        read = {move.level: move.end - move.start for move in lease.reads}
        written = {ttl_label(ttl_s): tokens for ttl_s, tokens in lease.written_by_ttl()}
        times = ("queue_s", "ttft_s", "tpot_s", "latency_s")
        return {
            "line": request.line,
            "arrival_s": request.arrival_s,
            "warmup": request.arrival_s < setup.warmup_s,
            "session": request.session,
            "workspace": request.workspace,
            "model": request.model,
            "worker": job.worker,
            "prompt_tokens": request.prompt_tokens,
            "cache_read_tokens": lease.read_tokens,
            "cache_write_tokens": sum(written.values()),
            "input_tokens": request.prompt_tokens - lease.read_tokens - sum(written.values()),
            "output_tokens": request.output_tokens,
            **{f"read_{tier.name}_tokens": read.get(i, 0) for i, tier in enumerate(setup.tiers)},
            **{
                f"write_{label}_tokens": written.get(label, 0)
                for label in self.summary["write_tokens_by_ttl"]
            },
            **{f"missed_{cause}_tokens": lease.missed_tokens.get(cause, 0) for cause in CAUSES},
            **{name: getattr(job, name) if setup.step_time else None for name in times},
            "preemptions": job.preemptions,
        }
