"""Pictures, each one call. They show themselves in a notebook, and `savefig(PATH)` saves them."""

from kvsim.reports.run_pictures import hit_rate, latency, miss_causes, occupancy, worker_load
from kvsim.reports.sweep_pictures import heat_map, lines
from kvsim.reports.timeline import session

__all__ = [
    "heat_map",
    "hit_rate",
    "latency",
    "lines",
    "miss_causes",
    "occupancy",
    "session",
    "worker_load",
]
