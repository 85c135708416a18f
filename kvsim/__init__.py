"""kvsim replays request traces through a tiered KV cache. Start with `kvsim.run`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kvsim.errors import InputError as InputError
from kvsim.version import __version__ as __version__

if TYPE_CHECKING:
    from kvsim import plot as plot
    from kvsim.audits.audit import audit as audit
    from kvsim.audits.result import Audit as Audit
    from kvsim.audits.result import load_audit as load_audit
    from kvsim.calibration.calibrate import calibrate as calibrate
    from kvsim.plans.plan import plan as plan
    from kvsim.plans.result import Plan as Plan
    from kvsim.plans.result import load_plan as load_plan
    from kvsim.reports.pages import report as report
    from kvsim.results.result import Result as Result
    from kvsim.results.tables import Tables as Tables
    from kvsim.results.tables import load as load
    from kvsim.runner import run as run
    from kvsim.sweeps.sweep import list_points as list_points
    from kvsim.sweeps.sweep import sweep as sweep

_HOMES = {
    "Audit": "audits.result",
    "audit": "audits.audit",
    "load_audit": "audits.result",
    "Result": "results.result",
    "Tables": "results.tables",
    "calibrate": "calibration.calibrate",
    "list_points": "sweeps.sweep",
    "load": "results.tables",
    "plan": "plans.plan",
    "Plan": "plans.result",
    "load_plan": "plans.result",
    "report": "reports.pages",
    "run": "runner",
    "sweep": "sweeps.sweep",
}


def __getattr__(name: str) -> Any:
    """Import each part on first use, so that `kvsim --help` does not wait for it."""
    if name in ("plot", "pricing"):
        return import_module(f"kvsim.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'kvsim' has no attribute {name!r}")
    return getattr(import_module(f"kvsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return ["InputError", "plot", "pricing", *_HOMES]
