"""Tables of models, GPUs and caching rules that ship with the package."""

import os
import tomllib
from functools import cache
from typing import Any


@cache
def table(name: str) -> dict[str, Any]:
    """The presets in `name`.toml, by their names. Callers must not change them."""
    with open(os.path.join(os.path.dirname(__file__), f"{name}.toml"), "rb") as file:
        return tomllib.load(file)
