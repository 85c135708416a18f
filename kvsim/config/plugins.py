"""A user's own class, named in a config as `module:Class` or `file.py:Class`."""

import ast
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module, invalidate_caches
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

_LIBRARIES = ("site-packages", "dist-packages")
_imported: dict[str, bytes] = {}  # by module: its source when a plug-in last needed it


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


def read_modules(given: str, code: str | None) -> dict[str, bytes]:
    """The source of each of the user's modules that a plug-in is or imports.

    If one was edited since this process imported it, they will all be imported again.
    """
    place, sources = given.rpartition(":")[0], {}
    invalidate_caches()
    names = [place] if code is None else list(_imports(code, ""))
    for name in names:  # which grows
        with suppress(ImportError, ValueError, OSError):
            if name not in sources and _is_users(name, place):
                names.append(name.rpartition(".")[0])
                if (spec := find_spec(name)) and spec.origin:
                    sources[name] = Path(spec.origin).read_bytes()
                    names += _imports(sources[name], spec.parent or "")
    if any(_imported.get(name, source) != source for name, source in sources.items()):
        for name in sources.keys() - {"__main__"}:
            sys.modules.pop(name, None)
    _imported.update(sources)
    return sources


def _is_users(name: str, plugin: str) -> bool:
    top = name.partition(".")[0]
    if top in sys.stdlib_module_names or top == "kvsim" or not (spec := find_spec(top)):
        return False
    place = spec.origin or next(iter(spec.submodule_search_locations or [""]))
    return top == plugin.partition(".")[0] or not any(part in place for part in _LIBRARIES)


def _imports(source: str | bytes, package: str) -> Iterator[str]:
    with suppress(SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from (module, *(f"{module}.{alias.name}" for alias in node.names))
