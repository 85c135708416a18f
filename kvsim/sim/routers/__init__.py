"""Routers: which worker gets a request. A new one is a `Router`, and a line in `ROUTERS`."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from kvsim import presets
from kvsim.prefix.uses import Uses
from kvsim.request_table import RequestTable
from kvsim.sim.routers.base import Router
from kvsim.sim.setup import Setup
from kvsim.sim.worker import Worker

ROUTERS = {
    "sticky": "sticky.Sticky",
    "round_robin": "blind.RoundRobin",
    "random": "blind.Uniform",
    "least_loaded": "by_load.LeastLoaded",
    "cache_aware": "by_cache.CacheAware",
    "approximate": "by_cache.Approximate",
    "soonest": "by_cache.Soonest",
}


def router_class(name: str) -> type[Router]:
    kind: type[Router] = presets.member(__name__, ROUTERS[name])
    return kind


def make_router(setup: Setup, workers: Sequence[Worker], uses: Uses) -> Router:
    router: Router = (setup.router.make or router_class(setup.router.name))(
        setup.router, workers, uses
    )
    return router


def is_blind(setup: Setup) -> bool:
    return setup.router.name in ROUTERS and router_class(setup.router.name).is_blind


def blind_routes(setup: Setup, requests: RequestTable) -> list[int]:
    """Each request's worker, without a replay. Sticky stands in for routers that watch workers."""
    if setup.workers == 1:
        return [0] * len(requests)
    if not is_blind(setup):
        setup = replace(setup, router=replace(setup.router, name="sticky", make=None))
    nobody: list[Any] = [None] * setup.workers
    router, routes = make_router(setup, nobody, requests.uses()), []
    for batch, dead in requests.batches():
        routes += [router.route(request, request.arrival_s / setup.rate) for request in batch]
        router.forget(dead)
    return routes
