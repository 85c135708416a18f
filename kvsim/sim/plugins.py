"""All that a user's own router or eviction policy sees. docs/python.md describes it."""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

from kvsim.cache.eviction import Policy
from kvsim.errors import InputError
from kvsim.prefix.uses import Uses
from kvsim.request import Request
from kvsim.sim.routers.base import Router
from kvsim.sim.setup import RouterSpec
from kvsim.sim.worker import Worker


class RequestView:
    def __init__(self, request: Request) -> None:
        self.prompt_tokens, self.output_tokens = request.prompt_tokens, request.output_tokens
        self.session, self.workspace, self.model = request.session, *request.scope
        self._request = request


class WorkerView:
    def __init__(self, worker: Worker) -> None:
        self.prefill_s = worker.prefill_s
        self._worker = worker

    @property
    def load_tokens(self) -> int:
        return self._worker.load_tokens

    def would_read(self, request: RequestView, now_s: float) -> int:
        return self._worker.would_read(request._request, now_s)


class OwnRouter(Router):
    def __init__(
        self, make: Callable[..., Any], spec: RouterSpec, workers: Sequence[Worker], uses: Uses
    ) -> None:
        super().__init__(spec, workers, uses)
        self._router = make(list(map(WorkerView, workers)))

    def route(self, request: Request, now_s: float) -> int:
        number = self._router.route(RequestView(request), now_s)
        if number not in range(len(self.workers)):
            raise InputError(
                f"router: {self.spec.name} chose {number!r}; return 0 to {len(self.workers) - 1}"
            )
        return int(number)


class OwnPolicy(Policy):
    def __init__(self, make: Callable[[], Any]) -> None:
        self._policy = make()

    def rank(self, request: Request, now_s: float) -> float:
        if not isinstance(rank := self._policy.rank(RequestView(request), now_s), Real):
            raise InputError(f"eviction: the policy gave {rank!r}; return a number")
        return float(rank)
