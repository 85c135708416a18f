"""More or fewer sessions than a trace has, with no sharing that it lacks."""

from collections.abc import Hashable
from math import ceil
from random import Random

from msgspec import structs

from kvsim.errors import InputError
from kvsim.traces.draft import Draft

_NAMING_TOKENS = 2048  # without a session, prompts that agree this far stay together
_MOST_REQUESTS = 50_000_000


def scale_sessions(drafts: list[Draft], scale: float) -> list[Draft]:
    """Whole copies, and a sample of the sessions for the rest. Copies share no block at all."""
    if len(drafts) * scale > _MOST_REQUESTS:
        raise InputError(f"trace.scale: that makes over {_MOST_REQUESTS:,} requests; lower it")
    times_s = [draft.request.arrival_s for draft in drafts]
    spread_s = min(60.0, (max(times_s) - min(times_s)) / 20)  # so that bursts do not coincide
    random = Random(0)
    scaled: list[Draft] = []
    for copy in range(ceil(scale)):
        kept: dict[Hashable, bool] = {}
        shift_s = random.random() * spread_s * bool(copy)
        for draft in sorted(drafts, key=lambda draft: draft.request.arrival_s):
            if (name := _session(draft)) not in kept:
                kept[name] = random.random() < scale - copy or not (scaled or kept)
            if kept[name]:
                scaled.append(_copy(draft, copy, shift_s) if copy else draft)
    return scaled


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
    keys = [(copy, key) for key in draft.keys[:1]]
    return Draft(request, [*keys, *draft.keys[1:]], draft.ends, draft.contents)
