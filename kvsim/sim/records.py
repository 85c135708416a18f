"""What became of each request, as columns, so that a finished job leaves no objects behind."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Any

from kvsim.request_table import RequestTable, reordered
from kvsim.sim.job import Job


def _zeros(kind: str, size: int) -> array[Any]:
    return array(kind, [0]) * size


class Records:
    """Row i is that of `requests`. Token counts describe a request's first admission."""

    def __init__(self, requests: RequestTable, tiers: int) -> None:
        size = len(requests)
        counts = partial(_zeros, "I", size)
        self.requests = requests
        self.workers, self.preemptions = counts(), counts()
        self._times_s: list[Any] = [_zeros("d", size) for _ in range(4)]
        self.arrivals_s, self.starts_s, self.first_tokens_s, self.finishes_s = self._times_s
        self.reads = [counts() for _ in range(tiers)]
        # By cause and by TTL. A column is made when a request first has tokens in it.
        self.missed: dict[str, array[int]] = defaultdict(counts)
        self.writes: dict[float, array[int]] = defaultdict(counts)

    def close(self, jobs: Iterable[Job]) -> None:
        workers, missed, vram_reads = self.workers, self.missed, self.reads[0]
        # An array parses each float that it is given, and a view of it does not.
        views: list[Any] = [memoryview(column) for column in self._times_s]
        arrivals_s, starts_s, first_tokens_s, finishes_s = views
        for job in jobs:
            row, lease = job.row, job.usage
            assert lease
            workers[row] = lease.worker
            arrivals_s[row], starts_s[row] = job.arrival_s, job.prefill_start_s
            first_tokens_s[row], finishes_s[row] = job.first_token_s, job.finish_s
            if job.preemptions:
                self.preemptions[row] = job.preemptions
            vram_reads[row] = start = lease.read_tokens
            for load in lease.loads:
                vram_reads[row] -= load.end - load.start
                self.reads[load.level][row] = load.end - load.start
            for cause, tokens in lease.missed_tokens:
                missed[cause][row] += tokens
            if lease.rules.parameters.counts_writes:
                for end, ttl_s in lease.write_marks:
                    self.writes[ttl_s][row] = end - start
                    start = end
            lease.retire()

    def sort(self) -> None:
        """Put the rows in order of arrival, which a closed loop changes."""
        rows = sorted(range(len(self.requests)), key=self.arrivals_s.__getitem__)
        self.requests = self.requests.reordered(rows)
        plain = (self.workers, self.preemptions, *self._times_s)
        for column in (*plain, *self.reads, *self.missed.values(), *self.writes.values()):
            column[:] = reordered(column, rows)
