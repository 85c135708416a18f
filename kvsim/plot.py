"""Pictures, each one call. They show themselves in a notebook, and `savefig(PATH)` saves them."""

from kvsim.reports.audit_pictures import daily_cost, miss_costs, savings
from kvsim.reports.plan_pictures import capacity_curve, frontier, ttl_curve
from kvsim.reports.run_pictures import hit_rate, latency, miss_causes, occupancy, worker_load
from kvsim.reports.sweep_pictures import heat_map, lines
from kvsim.reports.timeline import session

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
