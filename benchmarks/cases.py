"""Every feature and awkward shape that `benchmarks.features` times."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from benchmarks import traffic
from benchmarks.formats import FORMATS
from kvsim import presets
from kvsim.cache.eviction import POLICIES
from kvsim.sim.routers import ROUTERS
from kvsim.traces.workloads import WORKLOADS


@dataclass(frozen=True, slots=True)
class Case:
    name: str
    command: str = "run"  # or "store", which only Python has
    settings: dict[str, Any] = field(default_factory=dict)  # `{n}` stands for the size
    format: str | None = "Mooncake"
    shape: traffic.Traffic = traffic.usual
    share: float = 1.0  # of the benchmark's size
    saves: bool = False
    reports: bool = False  # whether what is timed is the report on the saved result
    usual: str | None = None  # for an awkward shape: the case that it is set against
    needs_more: bool = False  # whether its job needs more for each request: see docs/performance.md


_LOGS = ("Claude Code", "Codex", "WEKA", "Anthropic bodies", "OpenAI bodies", "CSV", "Mooncake")
_LAYOUTS: dict[str, dict[str, Any]] = {
    "VRAM only": {"tiers.ssd": None, "tiers.vram.capacity": "10GB", "tiers.vram.ttl": "never"},
    "a full SSD": {"tiers.ssd.capacity": "20GB"},
    "three tiers": {"tiers.host.capacity": "20GB"},
    "a shared SSD": {"tiers.ssd.shared_by": 8},
    "no limits": {"tiers.ssd": None, "tiers.vram": {"capacity": "unlimited", "ttl": "never"}},
    "write-through": {"engine.write_policy": "write_through"},
    "second use": {"engine.write_policy": "second_use"},
    "loads if sooner": {"engine.load": "if_sooner", "engine.overlap_loads": True},
}
_ROOMY = {"gpus_per_worker": 8}
_SHAPES = (
    Case(
        "million-token prompts",
        settings=_ROOMY,
        shape=traffic.million_tokens,
        share=0.2,
        needs_more=True,
    ),
    Case("one session", shape=traffic.one_session, share=0.2),
    Case("a fork at every turn", shape=traffic.forks),
    Case("children of one prefix", shape=traffic.children, share=2),
    Case("no sharing", shape=traffic.unshared),
    Case("one instant", shape=traffic.one_instant),
    Case("lasting overload", shape=traffic.overload),
)


def all_cases() -> Iterator[Case]:
    for name, (_, larger) in FORMATS.items():
        yield Case(f"run {name}", format=name, share=1 / larger)
    for name in WORKLOADS:
        settings = {"trace.source": name, "trace.sessions": "{n}", "trace.duration": "{n}m"}
        yield Case(f"run {name}", settings=settings, format=None, share=0.03)
    for name in presets.table("rules"):
        yield Case(f"rules {name}", settings={"rules": name}, format="native ids")
    for name in ROUTERS:
        yield Case(f"router {name}", settings={"router": name})
        fleet = {"router": name, "workers": 1000}
        yield Case(f"router {name}, 1,000 workers", settings=fleet, usual=f"router {name}")
    for name in POLICIES:
        yield Case(f"eviction {name}", settings={"eviction": name, **_LAYOUTS["a full SSD"]})
    for name, layout in _LAYOUTS.items():
        yield Case(f"tiers: {name}", settings=layout)
    yield Case("instant timing", settings={"timing": "instant"})
    yield Case("closed loop", settings={"trace.loop": "closed"}, format="native ids")
    yield Case("scale", settings={"trace.scale": 2.5}, share=0.4)
    yield Case("run --out", saves=True)
    for name in _LOGS:
        yield Case(f"audit {name}", "audit", format=name, share=1 / FORMATS[name][1])
    yield Case("plan", "plan")
    yield Case("plan with targets", "plan", {"targets.hit_rate": 0.5}, share=0.2, needs_more=True)
    axes = {"sweep.router": ["sticky", "cache_aware"], "sweep.workers": [4, 8]}
    yield Case("sweep, by requests", "sweep", axes, share=0.25, saves=True)
    seeds = {
        "trace.source": "chat",
        "trace.sessions": 20,
        "sweep.seed": {"from": 1, "to": "{n}", "points": "{n}"},
    }
    yield Case("sweep, by points", "sweep", seeds, None, share=0.002, saves=True)
    for command in ("run", "sweep", "plan", "audit"):
        swept = axes if command == "sweep" else {}
        yield Case(
            f"report on {command}",
            command,
            swept,
            "Claude Code",
            share=0.25,
            saves=True,
            reports=True,
        )
    tiny = {"model": "smollm2-135m", "engine.page_tokens": 64, "workers": 1, "tensors": "real"}
    tiny |= {"tiers.vram.capacity": "60000 tokens", "tiers.ssd.capacity": "100000 tokens"}
    yield Case("real tensors", settings=tiny, share=0.004)
    yield Case("store", "store", format=None, share=0.1)
    for shape in _SHAPES:
        yield replace(shape, name=f"run: {shape.name}", usual="run Mooncake")
        aware = shape.settings | {"router": "cache_aware"}
        yield replace(
            shape, name=f"cache_aware: {shape.name}", settings=aware, usual="router cache_aware"
        )
        yield replace(shape, name=f"plan: {shape.name}", command="plan", usual="plan")
        yield replace(shape, name=f"audit: {shape.name}", command="audit", usual="audit Mooncake")
    for command in ("run", "audit"):
        name, usual = f"{command}: one Claude Code session", f"{command} Claude Code"
        yield Case(name, command, {}, "Claude Code", traffic.one_session, 0.2, usual=usual)
