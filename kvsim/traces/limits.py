"""The numbers that a row may hold."""

from typing import Annotated

from msgspec import Meta

from kvsim.request import MAX_TOKENS

Tokens = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
Time = Annotated[float, Meta(ge=0, le=1e20)]  # in any unit
Pause = Annotated[float, Meta(ge=0, le=1e9)]
