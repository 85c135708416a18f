"""The kinds of value that a setting may have. Each keeps its text, to be shown as it was given."""

import os
from collections.abc import Iterable
from math import inf
from typing import Any

from kvsim import presets, units
from kvsim.cache.eviction import POLICIES
from kvsim.config.calibration import Calibration, read_calibration
from kvsim.config.model_files import find_model
from kvsim.errors import suggest
from kvsim.hardware.models import KV_BYTES, Gpu
from kvsim.sim.routers import ROUTERS
lazy from kvsim.config.plugins import load_class, read_code, read_modules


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
        if self.bytes_per_s < 1:
            raise ValueError(
                "must be more than zero, 1B/s at least; set a tier to null to remove it"
            )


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
        name = presets.spelled(given, self.choices())
        if name is None:
            raise ValueError(f"unknown value {given!r}; {suggest(str(given), self.choices())}")
        super().__init__(name)

    @staticmethod
    def choices() -> Iterable[str]:
        raise NotImplementedError


class ModelName(Value):
    def __init__(self, given: Any) -> None:
        self.model = find_model(str(given))
        super().__init__(presets.spelled(given, presets.table("models")) or given)


class CalibrationFile(Value):
    def __init__(self, given: Any) -> None:
        super().__init__(given)
        self.calibration = read_calibration(self.text)


class GpuName(Value):
    """A preset, or a calibration file."""

    def __init__(self, given: Any) -> None:
        table = presets.table("gpus")
        super().__init__(presets.spelled(given, table) or given)
        self.calibration: Calibration | None = None
        if self.text in table:
            self.gpu = Gpu(self.text, **table[self.text])
        elif "." in self.text or os.path.isfile(self.text):
            self.calibration = read_calibration(self.text)
            self.gpu = self.calibration.gpu
        else:
            choices = suggest(self.text, table)
            raise ValueError(f"unknown value {given!r}; {choices}; or give a calibration file")


class Devices(Value):
    """Torch devices, as a list or with commas between them. `auto` names none."""

    def __init__(self, given: Any) -> None:
        super().__init__(",".join(map(str, given)) if isinstance(given, list) else given)
        names = self.text.lower().replace(",", " ").split()
        self.names = [f"cuda:{n}" if n.isdigit() else n for n in names if n != "auto"]


class DtypeName(Name):
    choices = staticmethod(lambda: ("auto", *KV_BYTES))


class RulesName(Name):
    choices = staticmethod(lambda: presets.table("rules"))


class Plugin(Name):
    """A built-in name, or a user's own class with a `method`."""

    method = ""

    def __init__(self, given: Any) -> None:
        self.code: str | None = None
        self.modules: dict[str, bytes] = {}
        if ":" not in str(given):
            super().__init__(given)
            return
        self.text, self.code = str(given), read_code(str(given))
        self.modules = read_modules(self.text, self.code)
        self.own_class()

    def own_class(self) -> Any:
        return load_class(self.text, self.code, self.method) if ":" in self.text else None


class RouterName(Plugin):
    method = "route"
    choices = staticmethod(lambda: ROUTERS)


class EvictionName(Plugin):
    method = "rank"
    choices = staticmethod(lambda: POLICIES)


class WritePolicyName(Name):
    choices = staticmethod(lambda: ("write_back", "write_through", "second_use"))


class LoadName(Name):
    choices = staticmethod(lambda: ("always", "if_sooner"))


class LoopName(Name):
    choices = staticmethod(lambda: ("open", "closed"))


class Share(Value):
    def __init__(self, given: Any) -> None:
        super().__init__(given)
        self.share = units.parse_share(given)


class PlatformName(Name):
    choices = staticmethod(lambda: ("auto", "anthropic", "bedrock", "vertex", "openai", "azure"))


class TimingName(Name):
    choices = staticmethod(lambda: ("engine", "instant"))


class TensorsName(Name):
    choices = staticmethod(lambda: ("none", "real", "model"))
