"""Sticky routing: a conversation stays with its worker, whether or not the trace names it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle

from msgspec import Struct

from kvsim.cache import stairs
from kvsim.prefix.tree import forget
from kvsim.prefix.uses import Uses
from kvsim.request import Request
from kvsim.sim.routers.base import Router
from kvsim.sim.setup import RouterSpec
from kvsim.sim.worker import Worker
from kvsim.units import deadline

# A prefix is common once this many conversations have branched from it, if they are also more
# than this part of one worker's share of those that began in the meantime.
_COMMON_BRANCHES = 4
_COMMON_SHARE = 0.25


class _Visit(Struct, frozen=True, gc=False):
    worker: int
    time_s: float
    whole_tokens: int
    prompt_tokens: int


class Sticky(Router):
    """A request without a session follows the latest request that shares its longest prefix.

    The exception is a common prefix, such as a system prompt, from which many requests branch
    off: each of them starts a new conversation. Only earlier requests are consulted.
    """

    is_blind = True

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], uses: Uses) -> None:
        super().__init__(spec, workers, uses)
        self._turns = cycle(range(len(workers)))
        self._sent_tokens = [0] * len(workers)
        self._total_tokens = 0
        self._requests = 0
        self._starts = 0  # requests that did not continue an earlier one
        self._sessions: dict[tuple[str | None, str], _Visit] = {}
        # By strand, a staircase of the latest request to each token.
        self._visits: dict[int, list[tuple[int, int, _Visit]]] = defaultdict(list)
        # By strand and depth: how many requests branched off there, and `_starts` at the first.
        self._forks: dict[int, dict[int, tuple[int, int]]] = defaultdict(dict)

    def route(self, request: Request, now_s: float) -> int:
        whole_tokens = request.whole_tokens
        if request.session is None:
            last = self._infer(request, whole_tokens)
        else:
            last = self._sessions.get((request.workspace, request.session))
        remembered = last and now_s < deadline(last.time_s, self.spec.ttl_s)
        worker = last.worker if last and remembered else self._next_with_room()
        self._sent_tokens[worker] += request.prompt_tokens
        self._total_tokens += request.prompt_tokens
        visit = _Visit(worker, now_s, whole_tokens, request.prompt_tokens)
        if request.session is None:
            self._requests += 1
            for strand, start, end in request.path:
                if start < whole_tokens:
                    end = end if end < whole_tokens else whole_tokens
                    stairs.lift(self._visits[strand], (self._requests, end, visit))
        else:
            self._sessions[request.workspace, request.session] = visit
        return worker

    def forget(self, strands: Sequence[int]) -> None:
        forget(self._visits, strands)
        forget(self._forks, strands)

    def _next_with_room(self) -> int:
        """The next worker in turn that has had no more than its share of tokens."""
        sent = self._sent_tokens
        return next(n for n in self._turns if sent[n] * len(sent) <= self._total_tokens)

    def _infer(self, request: Request, whole_tokens: int) -> _Visit | None:
        """The earlier request to follow, if any."""
        depth = 0
        for strand, start, end in request.path:
            if start >= whole_tokens or not (steps := self._visits.get(strand)):
                break
            depth, deepest = min(end, whole_tokens, steps[0][1]), strand
            if depth < end:
                break
        if not depth:
            self._starts += 1
            return None
        _, _, last = stairs.at(self._visits[deepest], depth)
        forks = self._forks[deepest]
        branches, first_start = forks.get(depth, (0, self._starts))
        continues = last.whole_tokens == depth and last.prompt_tokens < request.prompt_tokens
        share = branches * len(self._sent_tokens) / max(1, self._starts - first_start)
        common = branches >= _COMMON_BRANCHES and share > _COMMON_SHARE
        if common or not continues:
            forks[depth] = (branches + 1, first_start)
            self._starts += 1
        return None if common else last
