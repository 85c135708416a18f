"""Tables of models, GPUs and caching rules that ship with the package."""

import os
import re
import tomllib
from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    """The presets in `name`.toml, by their names. Callers must not change them."""
    with open(os.path.join(os.path.dirname(__file__), f"{name}.toml"), "rb") as file:
        return tomllib.load(file)


def spelled(given: object, names: Iterable[str]) -> str | None:
    """The name that `given` spells, whatever its letter case and punctuation."""
    return next((name for name in names if _bare(name) == _bare(given)), None)


def _bare(name: object) -> str:
    return re.sub(r"[-_ ]", "", str(name).lower())


def model_matches(pattern: str, model: str) -> bool:
    return bool(re.search(pattern, re.sub(r"[. _@]", "-", model.lower())))


@cache
def model_is(trait: str, model: str | None) -> bool:
    """Whether the model has a trait that providers.toml lists."""
    return model_matches(table("providers")[trait], model or "")


def platform_of(model: str | None, platform: str) -> str:
    """The user's `platform`, unless the model's name tells it."""
    return "bedrock" if model_is("on_bedrock", model) else platform


def member(package: str, name: str) -> Any:
    """What a registry calls `module.Class`, which is imported only now."""
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(f"{package}.{module}"), attribute)
