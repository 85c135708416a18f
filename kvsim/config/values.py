"""The kinds of value that a setting may have. Each keeps its text, to be shown as it was given."""

import re
from collections.abc import Iterable
from math import inf
from typing import Any

from kvsim import presets, units
from kvsim.errors import suggest
from kvsim.sim.routers import ROUTERS


class Value:
    def __init__(self, given: Any) -> None:
        self.text = str(given)

    def __str__(self) -> str:
        return self.text


class Duration(Value):
    def __init__(self, given: Any) -> None:
        super().__init__(given)
        self.seconds = units.parse_seconds(given)


class Delay(Duration):
    def __init__(self, given: Any) -> None:
        super().__init__(given)
        if self.seconds == inf:
            raise ValueError("must be a finite duration, such as 100us or 10m")


class Bandwidth(Value):
    def __init__(self, given: Any) -> None:
        super().__init__(given)
        self.bytes_per_s = units.parse_bytes_per_s(given)
        if not self.bytes_per_s:
            raise ValueError("must be more than zero; set a tier to null to remove it")


class Capacity(Value):
    """A size in bytes or in tokens, or `auto`."""

    def __init__(self, given: Any) -> None:
        super().__init__(given)
        self.auto = self.text.lower() == "auto"
        if not self.auto:
            self.pages(1, 1)

    def pages(self, page_tokens: int, page_bytes: int) -> float:
        return units.parse_capacity_pages(self.text, page_tokens, page_bytes)


class Name(Value):
    """One of `choices`, whatever its letter case and punctuation."""

    def __init__(self, given: Any) -> None:
        spellings = {_bare(choice): choice for choice in self.choices()}
        if _bare(given) not in spellings:
            raise ValueError(f"unknown value {given!r}; {suggest(str(given), self.choices())}")
        super().__init__(spellings[_bare(given)])

    @staticmethod
    def choices() -> Iterable[str]:
        raise NotImplementedError


def _bare(name: object) -> str:
    return re.sub(r"[-_ ]", "", str(name).lower())


class ModelName(Name):
    choices = staticmethod(lambda: presets.table("models"))


class GpuName(Name):
    choices = staticmethod(lambda: presets.table("gpus"))


class RulesName(Name):
    choices = staticmethod(lambda: presets.table("rules"))


class RouterName(Name):
    choices = staticmethod(lambda: ROUTERS)


class TimingName(Name):
    choices = staticmethod(lambda: ("engine", "instant"))


class TensorsName(Name):
    choices = staticmethod(lambda: ("none",))
