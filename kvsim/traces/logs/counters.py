"""The usage objects of Anthropic's and OpenAI's APIs."""

from typing import Annotated

from msgspec import Meta, Struct

from kvsim.pricing.rates import Usage

type Count = Annotated[int, Meta(ge=0, le=10**9)] | None


class _ByTtl(Struct, gc=False):
    ephemeral_1h_input_tokens: Count = None


class AnthropicUsage(Struct, gc=False):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_creation_input_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation: _ByTtl | None = None
    service_tier: str | None = None
    speed: str | None = None

    @property
    def service(self) -> str | None:
        return "fast" if self.speed == "fast" else self.service_tier

    def counters(self) -> Usage:
        """Old logs do not split writes by TTL. Theirs were for 5 minutes."""
        written, split = self.cache_creation_input_tokens or 0, self.cache_creation
        for_1h = min(split.ephemeral_1h_input_tokens or 0, written) if split else 0
        read = self.cache_read_input_tokens or 0
        return Usage(
            self.input_tokens or 0, written - for_1h, for_1h, read, self.output_tokens or 0
        )


class _Details(Struct, gc=False):
    cached_tokens: Count = None
    cache_write_tokens: Count = None


class AnyUsage(AnthropicUsage, gc=False):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    prompt_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None

    def counters(self) -> Usage:
        """OpenAI's prompt count includes what was read and written; Anthropic's input does not."""
        details = self.prompt_tokens_details or self.input_tokens_details
        if details is None and self.prompt_tokens is None:
            return super().counters()
        details, own = details or _Details(), super().counters()  # gateways give both kinds
        written = details.cache_write_tokens or self.cache_creation_input_tokens
        total, output = self.prompt_tokens or own.input, self.completion_tokens or own.output
        return from_total(total, details.cached_tokens or own.read, written, output, own.written_1h)


def from_total(prompt: Count, read: Count, written: Count, output: Count, for_1h: int = 0) -> Usage:
    """From a prompt's size, which includes the reads and writes."""
    read, written = read or 0, max(written or 0, for_1h)
    plain = max(0, (prompt or 0) - read - written)
    return Usage(plain, written - for_1h, for_1h, read, output or 0)
