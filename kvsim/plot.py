"""Pictures, each one call. They show themselves in a notebook, and `savefig(PATH)` saves them."""

from kvsim.views.pictures.audit import daily_cost, miss_costs, savings
from kvsim.views.pictures.plan import capacity_curve, frontier, ttl_curve
from kvsim.views.pictures.run import hit_rate, latency, miss_causes, occupancy, worker_load
from kvsim.views.pictures.sweep import heat_map, lines
from kvsim.views.pictures.timeline import session

__all__ = [
    "capacity_curve",
    "daily_cost",
    "frontier",
    "heat_map",
    "hit_rate",
    "latency",
    "lines",
    "miss_causes",
    "miss_costs",
    "occupancy",
    "savings",
    "session",
    "ttl_curve",
    "worker_load",
]
