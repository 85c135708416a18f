"""Joins the simulation to the store: a replay in which every move really happens."""

from kvsim.errors import needs_extra

with needs_extra("torch"):
    from kvsim.live.session import LiveSpec, replay_live

__all__ = ["LiveSpec", "replay_live"]
