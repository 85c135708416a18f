"""What became of each request, as columns, so that a finished job leaves no objects behind."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from kvsim.request_table import RequestTable, reordered
from kvsim.sim.job import Job


def _zeros(kind: str, size: int) -> "array[Any]":
    return array(kind, [0]) * size


class Records:
    """Row i is that of `requests`. Token counts describe a request's first admission."""

    def __init__(self, requests: RequestTable, tiers: int) -> None:
        size = len(requests)
        counts = partial(_zeros, "I", size)
        self.requests = requests
        self.workers, self.preemptions = counts(), counts()
        self.arrivals_s, self.starts_s = _zeros("d", size), _zeros("d", size)
        self.first_tokens_s, self.finishes_s = _zeros("d", size), _zeros("d", size)
        self.reads = [counts() for _ in range(tiers)]
        # By cause and by TTL. A column is made when a request first has tokens in it.
        self.missed: dict[str, array[int]] = defaultdict(counts)
        self.writes: dict[float, array[int]] = defaultdict(counts)

    def close(self, jobs: Iterable[Job]) -> None:
        for job in jobs:
            row, lease = job.row, job.usage
            assert lease
            self.workers[row] = lease.worker
            self.arrivals_s[row] = job.arrival_s
            self.starts_s[row] = job.prefill_start_s
            self.first_tokens_s[row] = job.first_token_s
            self.finishes_s[row] = job.finish_s
            if job.preemptions:
                self.preemptions[row] = job.preemptions
            self.reads[0][row] = start = lease.read_tokens
            for load in lease.loads:
                self.reads[0][row] -= load.end - load.start
                self.reads[load.level][row] = load.end - load.start
            for cause, tokens in lease.missed_tokens:
                self.missed[cause][row] += tokens
            if lease.rules.parameters.counts_writes:
                for end, ttl_s in lease.write_marks:
                    self.writes[ttl_s][row] = end - start
                    start = end
            lease.retire()

    def sort(self) -> None:
        """Put the rows in order of arrival, which a closed loop changes."""
        rows = sorted(range(len(self.requests)), key=self.arrivals_s.__getitem__)
        self.requests = self.requests.reordered(rows)
        plain = [column for column in vars(self).values() if isinstance(column, array)]
        for column in (*plain, *self.reads, *self.missed.values(), *self.writes.values()):
            column[:] = reordered(column, rows)
