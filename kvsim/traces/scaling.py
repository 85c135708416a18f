"""More or fewer sessions than a trace has, with no sharing that it lacks."""

from collections.abc import Hashable, Iterable, Iterator
from math import ceil
from operator import attrgetter
from random import Random

from msgspec import structs

from kvsim.errors import InputError
from kvsim.prefix.hashing import id_keys
from kvsim.request import Blocks
from kvsim.traces.draft import Draft

_NAMING_TOKENS = 2048  # without a session, prompts that agree this far stay together
_MOST_REQUESTS = 50_000_000


def scale_sessions(given: Iterable[Draft], scale: float) -> Iterator[Draft]:
    """Whole copies, and a sample of the sessions for the rest. Copies share no block at all."""
    drafts = sorted(given, key=attrgetter("request.arrival_s"))
    if len(drafts) * scale > _MOST_REQUESTS:
        raise InputError(f"trace.scale: that makes over {_MOST_REQUESTS:,} requests; lower it")
    span_s = drafts[-1].request.arrival_s - drafts[0].request.arrival_s
    spread_s = min(60.0, span_s / 20)  # so that bursts do not coincide
    random = Random(0)
    names = [_session(draft) for draft in drafts]
    for copy in range(ceil(scale)):
        kept: dict[Hashable, bool] = {}
        shift_s = random.random() * spread_s * bool(copy)
        for name, draft in zip(names, drafts, strict=True):
            if name not in kept:
                kept[name] = random.random() < scale - copy or not (copy or kept)
            if kept[name]:
                yield _copy(draft, copy, shift_s) if copy else draft


def _session(draft: Draft) -> Hashable:
    request = draft.request
    if request.session is not None:
        return request.workspace, request.session
    ends = zip(draft.keys, draft.ends, strict=False)
    return next((key for key, end in ends if end >= _NAMING_TOKENS), None) or tuple(draft.keys[:2])


def _copy(draft: Draft, copy: int, shift_s: float) -> Draft:
    request = draft.request
    request = structs.replace(
        request,
        arrival_s=request.arrival_s + shift_s,
        workspace=f"{request.workspace or ''} copy {copy}".strip(),
        session=request.session and f"{request.session} copy {copy}",
        measured_s=None,
    )
    if isinstance(request.blocks, Blocks):
        request.blocks = structs.replace(request.blocks)
    keys = draft.keys[:]
    if keys:
        keys[0] = id_keys([(copy, keys[0])])[0]
    return Draft(request, keys, draft.ends)
