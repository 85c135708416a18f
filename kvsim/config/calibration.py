"""The file that `kvsim calibrate` writes, and that `gpu` and the tiers read."""

import os
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from kvsim.hardware.models import Gpu, Rate
from kvsim.hardware.step_time import StepTime
from kvsim.schema_errors import read_versioned_json

FORMAT_VERSION = 1

type Seconds = Annotated[float, Meta(ge=0, le=1e6)]
# Calibrations are passed around, so one must not be able to name code for kvsim to run.
type SettingKey = Literal["model", "gpus_per_worker", "engine.max_batch_tokens"]


class Transfers(Struct, frozen=True, omit_defaults=True):
    """A tier's transfers to and from VRAM, and for a disk, which one it is."""

    read_bytes_per_s: Rate
    write_bytes_per_s: Rate
    latency_s: Seconds
    page_s: Seconds = 0.0  # what each page adds, whatever its size
    path: str | None = None
    device: str | None = None
    file_system: str | None = None
    in_memory: bool | None = None


class ModelTimes(Struct, frozen=True):
    """Step times that hold for models of this size, on this many GPUs, without all-reduces."""

    model: str
    layer_bytes: int
    gpus: int
    source: str
    step_time: StepTime

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self.step_time).items():
            lowest = -1e6 if name.startswith("mixed") else 0  # these are differences
            if not lowest <= value <= (1 if name == "expert_miss" else 1e6):
                raise ValueError(f"step_time.{name} cannot be {value}")


class Calibration(Struct, frozen=True):
    kvsim_calibration: int
    gpu: Gpu
    ssd: Transfers | None = None
    host: Transfers | None = None
    model_times: list[ModelTimes] = []
    settings: dict[SettingKey, str | int] = {}  # what it was made with, unless a config says
    notes: tuple[str, ...] = ()

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()


def read_calibration(path: str) -> Calibration:
    """Raises ValueError with the fault and its fix."""
    fix = "give a file that `kvsim calibrate` wrote"
    path = os.path.expanduser(path)
    return read_versioned_json(path, Calibration, fix, "kvsim_calibration", FORMAT_VERSION)
