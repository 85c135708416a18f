"""Sticky routing: a conversation stays with its worker, whether or not the trace names it."""

from collections.abc import Sequence
from itertools import cycle

from msgspec import Struct

from kvsim.cache import stairs
from kvsim.manager.causes import History
from kvsim.prefix.tree import Path, clip
from kvsim.request import Request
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


class Sticky:
    """A request without a session follows the latest request that shares its longest prefix.

    The exception is a common prefix, such as a system prompt, from which many requests branch
    off: each of them starts a new conversation. Only earlier requests are consulted.
    """

    def __init__(self, spec: RouterSpec, workers: Sequence[Worker], history: History) -> None:
        self._ttl_s = spec.ttl_s
        self._turns = cycle(range(len(workers)))
        self._sent_tokens = [0] * len(workers)
        self._total_tokens = 0
        self._requests = 0
        self._starts = 0  # requests that did not continue an earlier one
        self._sessions: dict[tuple[str | None, str], _Visit] = {}
        self._visits: dict[int, list[tuple[int, int, _Visit]]] = {}  # by strand, a staircase
        # By (strand, depth): how many requests branched off there, and `_starts` at the first.
        self._forks: dict[tuple[int, int], tuple[int, int]] = {}

    def route(self, request: Request, now_s: float) -> int:
        whole_tokens = request.whole_tokens
        if request.session is None:
            path = clip(request.path, whole_tokens)
            last = self._infer(request, path)
        else:
            last = self._sessions.get((request.workspace, request.session))
        remembered = last and now_s < deadline(last.time_s, self._ttl_s)
        worker = last.worker if last and remembered else self._next_with_room()
        self._sent_tokens[worker] += request.prompt_tokens
        self._total_tokens += request.prompt_tokens
        visit = _Visit(worker, now_s, whole_tokens, request.prompt_tokens)
        if request.session is None:
            self._requests += 1
            for strand, _, end in path:
                stairs.lift(self._visits.setdefault(strand, []), (self._requests, end, visit))
        else:
            self._sessions[request.workspace, request.session] = visit
        return worker

    def _next_with_room(self) -> int:
        """The next worker in turn that has had no more than its share of tokens."""
        sent = self._sent_tokens
        return next(n for n in self._turns if sent[n] * len(sent) <= self._total_tokens)

    def _infer(self, request: Request, path: Path) -> _Visit | None:
        """The earlier request to follow, if any."""
        last = None
        for strand, _, end in path:
            steps = self._visits.get(strand)
            if not steps:
                break
            depth = min(end, steps[0][1])
            fork = (strand, depth)
            _, _, last = stairs.covering(steps, depth - 1, depth)[0]
            if depth < end:
                break
        if last is None:
            self._starts += 1
            return None
        branches, first_start = self._forks.get(fork, (0, self._starts))
        continues = last.whole_tokens == depth and last.prompt_tokens < request.prompt_tokens
        share = branches * len(self._sent_tokens) / max(1, self._starts - first_start)
        common = branches >= _COMMON_BRANCHES and share > _COMMON_SHARE
        if common or not continues:
            self._forks[fork] = (branches + 1, first_start)
            self._starts += 1
        return None if common else last
