"""A user's own class, named in a config as `module:Class` or `file.py:Class`."""

import os
import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def read_code(given: str) -> str | None:
    """A file's code travels with the config, so that a sweep's workers need no copy of it."""
    place = given.rpartition(":")[0]
    if not place.endswith(".py"):
        return None
    try:
        with open(os.path.expanduser(place), encoding="utf-8-sig") as file:
            return file.read()
    except OSError as error:
        raise ValueError(
            f"{place}: {error.strerror}; write FILE.py:Class or module:Class"
        ) from None


def load_class(given: str, code: str | None, method: str) -> Any:
    """Raises ValueError with the fault and its fix."""
    place, _, name = given.rpartition(":")
    try:
        if code is None:
            module = import_module(place)
        else:
            module = sys.modules[f"kvsim_plugin {place}"] = ModuleType(f"kvsim_plugin {place}")
            exec(compile(code, place, "exec"), vars(module))
    except Exception as error:
        raise ValueError(f"importing {place} raised {type(error).__name__}: {error}") from None
    if not callable(getattr(getattr(module, name, None), method, None)):
        raise ValueError(
            f"{place} has no class {name} with a method `{method}`; see docs/python.md"
        )
    return getattr(module, name)
