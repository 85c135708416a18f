"""The numbers that a row may hold."""

from typing import Annotated

from msgspec import Meta

MAX_TOKENS = 100_000_000

Tokens = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
Time = Annotated[float, Meta(ge=0, le=1e14)]
