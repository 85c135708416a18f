"""Automatic caching, as in vLLM and OpenAI's classic rule: the longest prefix, in fixed steps."""

from collections.abc import Sequence

from kvsim.request import Mark, Request
from kvsim.rules.base import Parameters
from kvsim.rules.ledger import Ledger


class LongestPrefixRules:
    def __init__(self, parameters: Parameters) -> None:
        self.parameters = parameters

    def breakpoints(self, request: Request) -> Sequence[Mark]:
        end = self._round(request.named_tokens)
        return ((end, self.parameters.breakpoint_ttl),) if end else ()

    def read(
        self, request: Request, marks: Sequence[Mark], resident: int, ledger: Ledger, now_s: float
    ) -> int:
        if resident == request.prompt_tokens and self.parameters.recompute_last_token:
            resident -= 1
        return self._round(resident)

    def why_unread(
        self, request: Request, marks: Sequence[Mark], resident: int, ledger: Ledger
    ) -> list[tuple[int, str]]:
        return [
            (self._round(resident), "recomputed"),
            (resident, self.why_unstored(request, resident)),
        ]

    def why_unstored(self, request: Request, depth: int) -> str:
        return "below_minimum" if depth < self.parameters.minimum else "partial_block"

    def with_reply(self, request: Request) -> int:
        # The last token is sampled but never fed back, so it has no KV.
        return self._round(request.prompt_tokens + request.reply_tokens - 1)

    def _round(self, tokens: int) -> int:
        tokens -= tokens % self.parameters.step
        return tokens if tokens >= self.parameters.minimum else 0
