"""Usage counters, and what a provider charges for them."""

from math import ceil
from typing import Any

from msgspec import Struct, structs


class Usage(Struct, frozen=True, gc=False):
    """Tokens. The first four are the prompt, and do not overlap. They may also be numpy arrays."""

    input: int = 0
    written: int = 0  # for 5 minutes, or for the provider's one TTL
    written_1h: int = 0
    read: int = 0
    output: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.written + self.written_1h + self.read

    @property
    def hit_rate(self) -> float:
        """A write is a miss."""
        return self.read / (self.prompt or 1)

    @property
    def reads_per_output_token(self) -> float | None:
        return self.read / self.output if self.output else None

    def named(self) -> dict[str, Any]:
        """Under the names that every summary and table gives them."""
        return {
            "prompt_tokens": self.prompt,
            "cache_read_tokens": self.read,
            "cache_write_tokens": self.written + self.written_1h,
            "input_tokens": self.input,
            "output_tokens": self.output,
        }

    def uncached(self) -> Usage:
        return Usage(input=self.prompt, output=self.output)


class Rates(Struct, frozen=True, gc=False):
    """Dollars for a million tokens of each counter."""

    input: float
    written: float
    written_1h: float
    read: float
    output: float

    @classmethod
    def usual(cls, input: float, output: float = 0.0) -> Rates:
        """Writes at 1.25 times the input price, or 2 times for an hour, and reads at 0.1 times."""
        return cls(input, 1.25 * input, 2 * input, 0.1 * input, output)

    def scaled(self, factor: float) -> Rates:
        return Rates(*(rate * factor for rate in structs.astuple(self)))

    def input_cost(self, usage: Usage) -> float:
        written = usage.written * self.written + usage.written_1h * self.written_1h
        return (usage.input * self.input + written + usage.read * self.read) / 1e6

    def cost(self, usage: Usage) -> float:
        return self.input_cost(usage) + usage.output * self.output / 1e6

    def reads_to_pay_off(self) -> tuple[int, int]:
        """The reads after which a 5-minute write, and a 1-hour write, has beaten no caching."""
        saved = self.input - self.read
        return int((self.written - self.input) / saved) + 1, int(
            (self.written_1h - self.input) / saved
        ) + 1

    def rewrite_share_for_1h(self) -> float:
        """An hour is cheaper once this share of 5-minute writes follows gaps of 5 to 60 minutes."""
        return (self.written_1h - self.written) / (self.written_1h - self.read)

    def last_paying_ping(self) -> int:
        """How many keep-alive reads together still cost less than writing the prompt again."""
        return ceil((self.written - self.read) / self.read - 1e-9) - 1
