"""What a router is told and asked."""

from collections.abc import Sequence

from kvsim.prefix.uses import Uses
from kvsim.request import Request
from kvsim.sim.setup import RouterSpec
from kvsim.sim.worker import Worker


class Router:
    """Its constructor takes the config's `router.options` as further keywords."""

    is_blind = False  # whether it never looks at a worker, and so can route without a replay

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        self.spec = spec
        self.workers = workers
        self.uses = uses

    def route(self, request: Request, now_s: float) -> int:
        """The number of the worker that gets the request."""
        raise NotImplementedError

    def finished(self, worker: int) -> None:
        """A request has ended there."""

    def forget(self, strands: Sequence[int]) -> None:
        """No request will use these again, so any notes on them can go."""
