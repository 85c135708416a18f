"""Eviction policies. A new one is a `Policy`, and a line in `POLICIES`."""

from collections.abc import Sequence

from kvsim import presets
from kvsim.request import Request

POLICIES = {
    "lru": None,  # the tiers' own order
    "likely_reuse": "likely_reuse.LikelyReuse",
}


class Policy:
    """Its constructor takes the config's `eviction.options` as keywords."""

    def rank(self, request: Request, now_s: float) -> float:
        """Called as a request is admitted. The lowest rank is evicted first; LRU's is `now_s`."""
        raise NotImplementedError

    def forget(self, strands: Sequence[int]) -> None:
        """No request will use these again, so any notes on them can go."""


def policy_class(name: str) -> type[Policy] | None:
    return presets.member(__name__, place) if (place := POLICIES[name]) else None
