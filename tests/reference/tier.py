"""A tier as a dict of tokens."""

from dataclasses import dataclass
from math import inf

SHORT_TTL_S = 300
ROUNDING_S = 2.0**-24


def deadline(time_s, ttl_s):
    return time_s + ttl_s - ROUNDING_S


@dataclass
class Token:
    depth: int
    order: int
    time_s: float
    ttl_s: float
    pins: int = 0
    rank: tuple = (-inf, 0)


class Tier:
    def __init__(self, spec, page_tokens, below, fleet):
        self.spec, self.page_tokens, self.below, self.fleet = spec, page_tokens, below, fleet
        self.watermark = spec.capacity_pages * (spec.spill_watermark if fleet.timed else 1)
        if fleet.setup.write_policy != "write_back":
            self.watermark = 0
        self.limits = {}  # order -> how many of that use's tokens may spill
        self.usual_limit = inf
        self.tokens = {}
        self.reserved = self.demand = 0
        self.backlog = {}  # order -> (prompt, time)
        self.latest_spilled = 0
        self.leaving = None
        # The device: spills that wait for it, when the first ends, and when its loads end.
        self.spills, self.spill_end_s, self.loads_end_s = [], inf, 0
        self.spilled_pages = self.loaded_pages = 0

    def pages(self, tokens):
        return sum(token.depth % self.page_tokens == 0 for token in tokens)

    def depth(self, prompt):
        return next((i for i, name in enumerate(prompt) if name not in self.tokens), len(prompt))

    def use(self, prompt, depth, stamp, ttl_s=0):
        for index, name in enumerate(prompt[:depth]):
            token = self.tokens.setdefault(name, Token(index, *stamp, ttl_s))
            token.order, token.time_s = max((token.order, token.time_s), stamp)
            token.ttl_s = max(token.ttl_s, ttl_s)
            token.rank = max(token.rank, (self.fleet.ranks.get(stamp[0], stamp[1]), stamp[0]))
        if self.below and depth:
            self.backlog[stamp[0]] = (prompt, stamp[1])

    def reserve(self, pages):
        self.reserved = self.demand = self.reserved + pages

    def free_pages(self):
        pinned = self.pages(token for token in self.tokens.values() if token.pins)
        return self.spec.capacity_pages - pinned - self.reserved

    def trim(self):
        while self.pages(self.tokens.values()) + self.reserved > self.spec.capacity_pages:
            unpinned = [(t.order, -t.depth, name) for name, t in self.tokens.items() if not t.pins]
            spilled = [u for u in unpinned if u[0] < self.first_unspilled()]
            if self.fleet.policy and spilled:
                unpinned = [(self.tokens[name].rank, depth, name) for _, depth, name in spilled]
            del self.tokens[min(unpinned)[2]]

    def first_unspilled(self):
        return min([*self.backlog, self.leaving[2][0] if self.leaving else inf])

    def expiry_s(self, token):
        goes_down = token.ttl_s > max(SHORT_TTL_S, self.spec.ttl_s)
        if token.pins or (goes_down and self.first_unspilled() <= token.order):
            return inf
        return deadline(token.time_s, min(token.ttl_s, self.spec.ttl_s))

    def expire(self, now_s):
        self.tokens = {name: t for name, t in self.tokens.items() if self.expiry_s(t) > now_s}

    def spill_due_s(self):
        if self.leaving or not self.backlog:
            return inf
        order = min(self.backlog)
        warm = self.pages(t for t in self.tokens.values() if t.order > self.latest_spilled)
        if order <= self.latest_spilled or warm + self.demand > self.watermark:
            return -inf
        return deadline(self.backlog[order][1], self.spec.ttl_s)

    def due_s(self):
        return min([self.spill_due_s(), *map(self.expiry_s, self.tokens.values())])

    def lower_tiers(self):
        return [self.below, *self.below.lower_tiers()] if self.below else []

    def start_spill(self, now_s):
        """The pages to write for the oldest use, or None if it has nothing to spill."""
        order = min(self.backlog)
        prompt, time_s = self.backlog.pop(order)
        self.latest_spilled = max(self.latest_spilled, order)
        held = [self.tokens[name] for name in prompt[: self.depth(prompt)]]
        own = [token for token in held if token.order == order and token.ttl_s > SHORT_TTL_S]
        limit = self.limits.pop(order, self.usual_limit)
        own = [token for token in own if token.depth < limit]
        if not own or all(deadline(time_s, t.spec.ttl_s) <= now_s for t in self.lower_tiers()):
            return None
        depth = own[-1].depth + 1
        self.leaving = (prompt, depth, (order, time_s))
        return self.pages(held[self.below.depth(prompt) : depth])

    def finish_spill(self):
        (prompt, depth, stamp), self.leaving = self.leaving, None
        for index, name in enumerate(prompt[: min(depth, self.depth(prompt))]):
            if self.tokens[name].ttl_s > SHORT_TTL_S:
                self.below.use(prompt, index + 1, stamp, self.tokens[name].ttl_s)
