"""kvsim replays request traces through a tiered KV cache. Start with `kvsim.run`."""

from kvsim.errors import InputError
from kvsim.version import __version__
lazy from kvsim import plot, pricing
lazy from kvsim import store as store
lazy from kvsim.audits.audit import audit
lazy from kvsim.audits.result import Audit, load_audit
lazy from kvsim.calibration.calibrate import calibrate
lazy from kvsim.plans.plan import Plan, load_plan, plan
lazy from kvsim.results.result import Result
lazy from kvsim.results.tables import Tables, load
lazy from kvsim.runner import run
lazy from kvsim.sweeps.sweep import list_points, sweep
lazy from kvsim.views.report import report

# `store` is left out, so that `help(kvsim)` and `from kvsim import *` work without torch.
__all__ = [
    "Audit",
    "InputError",
    "Plan",
    "Result",
    "Tables",
    "__version__",
    "audit",
    "calibrate",
    "list_points",
    "load",
    "load_audit",
    "load_plan",
    "plan",
    "plot",
    "pricing",
    "report",
    "run",
    "sweep",
]


def __dir__() -> list[str]:
    return __all__
