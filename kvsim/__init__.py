"""kvsim replays request traces through a tiered KV cache. Start with `kvsim.run`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kvsim.errors import InputError
from kvsim.version import __version__

if TYPE_CHECKING:
    from kvsim.calibration.machine import calibrate
    from kvsim.results.result import Result
    from kvsim.runner import run

__all__ = ["InputError", "Result", "__version__", "calibrate", "run"]

_HOMES = {
    "calibrate": "kvsim.calibration.machine",
    "run": "kvsim.runner",
    "Result": "kvsim.results.result",
}


def __getattr__(name: str) -> Any:
    """Import the simulator on first use, so that `kvsim --help` does not wait for it."""
    if name not in _HOMES:
        raise AttributeError(f"module 'kvsim' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
