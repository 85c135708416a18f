"""Every setting, with its type and default. `configs/defaults.yaml` explains each one."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, structs

from kvsim.config.values import (
    Bandwidth,
    CalibrationFile,
    Capacity,
    Delay,
    Devices,
    DtypeName,
    Duration,
    EvictionName,
    GpuName,
    LoadName,
    LoopName,
    ModelName,
    PlatformName,
    RouterName,
    RulesName,
    Share,
    TensorsName,
    TimingName,
    WritePolicyName,
)
from kvsim.hardware.models import Amount, Model
from kvsim.rules.base import Positions

type Count = Annotated[int, Meta(ge=1, le=100_000_000)]
type Price = Annotated[float, Meta(ge=0, le=1e6)]
type FleetSize = Annotated[int, Meta(ge=1, le=100_000)]


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class TraceConfig(Section):
    source: str = "coding_agent"
    block_tokens: Count | None = None
    rate: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0
    scale: Annotated[float, Meta(gt=0, le=1e6)] = 1.0
    loop: LoopName = LoopName("open")
    # For generated workloads. None is the workload's own value.
    sessions: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    duration: Delay | None = None
    system_tokens: Amount | None = None
    session_ids: bool | None = None


class EvictionConfig(Section):
    name: EvictionName = EvictionName("lru")
    options: dict[str, Any] = {}


class RouterConfig(Section):
    name: RouterName = RouterName("sticky")
    options: dict[str, Any] = {}
    ttl: Duration = Duration("never")
    load_weight: Annotated[float, Meta(ge=0, le=1e6)] = 0.1


class RulesConfig(Section):
    name: RulesName = RulesName("two-tier")
    model: str | None = None
    # None is the rule set's own value.
    minimum: Amount | None = None
    step: Count | None = None
    lookback: Count | None = None
    positions: Positions | None = None
    position_tokens: Count | None = None
    automatic: bool | None = None
    breakpoint_ttl: Duration | None = None
    cache_output: bool | None = None


class EngineConfig(Section):
    max_batch_tokens: Count = 8192
    max_sequences: Count = 256
    page_tokens: Count = 16
    load: LoadName = LoadName("always")
    overlap_loads: bool = False
    write_policy: WritePolicyName = WritePolicyName("write_back")
    offload_replies: bool = True
    offload_every_copy: bool = False


class TierConfig(Section):
    """A tier's defaults depend on its name: see `config.tiers`."""

    capacity: Capacity | None = None
    ttl: Duration | None = None
    read_bandwidth: Bandwidth | None = None
    write_bandwidth: Bandwidth | None = None
    latency: Delay | None = None
    shared_by: FleetSize | None = None
    spill_watermark: Annotated[float, Meta(ge=0, le=1)] | None = None
    usd_per_gb_month: Price | None = None
    endurance: Annotated[float, Meta(ge=1e-6)] | None = None
    path: str | None = None
    calibration: CalibrationFile | None = None


class PriceConfig(Section):
    """Dollars for a million tokens. None is the usual multiple of `input`."""

    input: Price | None = None
    written: Price | None = None
    written_1h: Price | None = None
    read: Price | None = None
    output: Price | None = None


class ModelPriceConfig(PriceConfig, kw_only=True):
    name: str
    input: Price


class PricingConfig(PriceConfig):
    model: str | None = None
    discount: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    models: list[ModelPriceConfig] = []


class ColumnsConfig(Section):
    timestamp: str | None = None
    input: str | None = None
    output: str | None = None
    read: str | None = None
    written: str | None = None
    written_5m: str | None = None
    written_1h: str | None = None
    model: str | None = None
    session: str | None = None
    workspace: str | None = None
    requests: str | None = None


class CsvConfig(Section):
    columns: ColumnsConfig = field(default_factory=ColumnsConfig)
    input_includes_cached: bool | None = None
    day_first: bool | None = None
    decimal_comma: bool | None = None
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    ignore: list[str] = []


class TargetsConfig(Section):
    hit_rate: Share | None = None
    ttft_p99: Delay | None = None


class Config(Section):
    trace: TraceConfig = field(default_factory=TraceConfig)
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] = 0
    warmup: Delay = Delay("0s")
    model: ModelName = ModelName("llama-3.1-8b")
    kv_dtype: DtypeName = DtypeName("auto")
    gpu: GpuName = GpuName("h100")
    workers: FleetSize = 8
    gpus_per_worker: Annotated[int, Meta(ge=1, le=1024)] = 1
    link_bandwidth: Bandwidth | None = None
    gpu_hourly_usd: Price | None = None
    eviction: EvictionConfig = field(default_factory=EvictionConfig)
    router: RouterConfig = field(default_factory=RouterConfig)
    rules: RulesConfig = field(default_factory=RulesConfig)
    timing: TimingName = TimingName("engine")
    tensors: TensorsName = TensorsName("none")
    devices: Devices = Devices("auto")
    engine: EngineConfig = field(default_factory=EngineConfig)
    tiers: dict[str, TierConfig | None] = {}
    platform: PlatformName = PlatformName("auto")
    pricing: PricingConfig = field(default_factory=PricingConfig)
    csv: CsvConfig = field(default_factory=CsvConfig)
    # A run reads neither, so that one file can serve several commands.
    targets: TargetsConfig = field(default_factory=TargetsConfig)
    sweep: Any = None

    @property
    def served_model(self) -> Model:
        kv_dtype = None if self.kv_dtype.text == "auto" else self.kv_dtype.text
        return structs.replace(self.model.model, kv_dtype=kv_dtype)

    def page_bytes(self, in_vram: bool = False) -> int:
        """Where GPUs hold equal copies of KV, a lower tier needs only one."""
        gpus = self.gpus_per_worker if in_vram or self.engine.offload_every_copy else 1
        return self.engine.page_tokens * self.served_model.kv_bytes_per_token(gpus)
