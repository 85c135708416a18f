"""The numbers that a row may hold."""

from typing import Annotated

from msgspec import Meta

from kvsim.request import MAX_TOKENS

type Tokens = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
type Time = Annotated[float, Meta(ge=0, le=1e20)]  # in any unit
type Pause = Annotated[float, Meta(ge=0, le=1e9)]
