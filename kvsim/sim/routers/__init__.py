"""Routers: which worker gets a request. A new one is a class and an entry in `ROUTERS`."""

from collections.abc import Sequence
from typing import Any

from kvsim.errors import InputError
from kvsim.prefix.uses import Uses
from kvsim.request import Request
from kvsim.request_table import RequestTable
from kvsim.sim.routers.base import Router
from kvsim.sim.routers.blind import RoundRobin, Uniform
from kvsim.sim.routers.by_cache import Approximate, CacheAware, Soonest
from kvsim.sim.routers.by_load import LeastLoaded
from kvsim.sim.routers.sticky import Sticky
from kvsim.sim.setup import RouterSpec, Setup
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
BLIND_ROUTERS = ("sticky", "round_robin", "random")  # these never look at a worker


class _Own(Router):
    """A user's router, with its answers checked."""

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._router = spec.own_class(workers)

    def route(self, request: Request, now_s: float) -> int:
        if (number := self._router.route(request, now_s)) not in range(len(self.workers)):
            raise InputError(
                f"router: {self.spec.name} chose {number!r}; return 0 to {len(self.workers) - 1}"
            )
        return int(number)


def make_router(setup: Setup, workers: Sequence[Worker], uses: Uses) -> Router:
    spec = setup.router
    return (_Own if spec.own_class else ROUTERS[spec.name])(spec, workers, uses)


def blind_routes(setup: Setup, requests: RequestTable) -> list[int]:
    """Each request's worker, without a replay. Sticky stands in for routers that watch workers."""
    if setup.workers == 1:
        return [0] * len(requests)
    name = setup.router.name if setup.router.name in BLIND_ROUTERS else "sticky"
    nobody: list[Any] = [None] * setup.workers
    router, routes = ROUTERS[name](setup.router, nobody, requests.uses()), []
    for batch, dead in requests.batches():
        routes += [router.route(request, request.arrival_s / setup.rate) for request in batch]
        router.forget(dead)
    return routes
