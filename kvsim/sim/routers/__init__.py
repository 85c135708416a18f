"""Routers: which worker gets a request. A new one is a class and an entry in `ROUTERS`."""

from collections.abc import Sequence
from typing import Any

from kvsim.prefix.uses import Uses
from kvsim.request_table import RequestTable
from kvsim.sim.routers.base import Router
from kvsim.sim.routers.blind import RoundRobin, Uniform
from kvsim.sim.routers.by_cache import Approximate, CacheAware, Soonest
from kvsim.sim.routers.by_load import LeastLoaded
from kvsim.sim.routers.sticky import Sticky
from kvsim.sim.setup import Setup
from kvsim.sim.worker import Worker

ROUTERS: dict[str, type[Router]] = {
    "sticky": Sticky,
    "round_robin": RoundRobin,
    "random": Uniform,
    "least_loaded": LeastLoaded,
    "cache_aware": CacheAware,
    "approximate": Approximate,
    "soonest": Soonest,
}


def make_router(setup: Setup, workers: Sequence[Worker], uses: Uses) -> Router:
    router: Router = (setup.router.make or ROUTERS[setup.router.name])(setup.router, workers, uses)
    return router


def is_blind(setup: Setup) -> bool:
    return ROUTERS.get(setup.router.name, Router).is_blind


def blind_routes(setup: Setup, requests: RequestTable) -> list[int]:
    """Each request's worker, without a replay. Sticky stands in for routers that watch workers."""
    if setup.workers == 1:
        return [0] * len(requests)
    nobody: list[Any] = [None] * setup.workers
    uses, routes = requests.uses(), []
    router = (
        make_router(setup, nobody, uses) if is_blind(setup) else Sticky(setup.router, nobody, uses)
    )
    for batch, dead in requests.batches():
        routes += [router.route(request, request.arrival_s / setup.rate) for request in batch]
        router.forget(dead)
    return routes
