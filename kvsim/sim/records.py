"""What became of each request, as columns, so that a finished job leaves no objects behind."""

from array import array
from collections import defaultdict
from functools import partial
from operator import sub
from typing import Any

from kvsim.manager.causes import CAUSES
from kvsim.request import NO_TTL, SHORT_TTL_S, Request
from kvsim.sim.job import Job


class Records:
    """Row i is the i-th request to arrive. Token counts describe its first admission."""

    def __init__(self, size: int, tiers: int) -> None:
        def zeros(kind: str) -> "array[Any]":
            return array(kind, [0]) * size

        self.requests: list[Request] = []
        self.workers, self.preemptions = zeros("i"), zeros("i")
        self.arrivals_s, self.starts_s = zeros("d"), zeros("d")
        self.first_tokens_s, self.finishes_s = zeros("d"), zeros("d")
        self.reads = [zeros("i") for _ in range(tiers)]
        self.missed = {cause: zeros("i") for cause in CAUSES}
        usual = {ttl_s: zeros("i") for ttl_s in (SHORT_TTL_S, 3600.0, NO_TTL)}
        self.writes = defaultdict(partial(zeros, "i"), usual)  # by TTL

    def open(self, request: Request, worker: int, now_s: float) -> Job:
        row = len(self.requests)
        self.requests.append(request)
        self.workers[row] = worker
        self.arrivals_s[row] = now_s
        return Job(request, row)

    def close(self, job: Job, now_s: float) -> None:
        row, lease = job.row, job.usage
        assert lease
        self.starts_s[row] = job.prefill_start_s
        self.first_tokens_s[row] = job.first_token_s
        self.finishes_s[row] = now_s
        self.preemptions[row] = job.preemptions
        for move in lease.reads:
            self.reads[move.level][row] = move.end - move.start
        for cause, tokens in lease.missed_tokens.items():
            self.missed[cause][row] = tokens
        if lease.rules.parameters.counts_writes:
            start = lease.read_tokens
            for end, ttl_s in lease.write_marks:
                self.writes[ttl_s][row] = end - start
                start = end
        lease.retire()

    def times_s(self) -> dict[str, list[Any]]:
        """The wait includes loads. A request with under two output tokens has no `tpot_s`."""
        decodes_s = map(sub, self.finishes_s, self.first_tokens_s)
        return {
            "ttft_s": list(map(sub, self.first_tokens_s, self.arrivals_s)),
            "tpot_s": [
                decode_s / (request.output_tokens - 1) if request.output_tokens > 1 else None
                for decode_s, request in zip(decodes_s, self.requests, strict=True)
            ],
            "queue_s": list(map(sub, self.starts_s, self.arrivals_s)),
            "latency_s": list(map(sub, self.finishes_s, self.arrivals_s)),
        }
