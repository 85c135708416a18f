"""Seeded synthetic workloads. Their sizes and pauses are assumptions, listed in docs/traces.md."""

from collections.abc import Callable, Iterator
from math import exp, log
from random import Random
from typing import Any

from msgspec import Struct, structs

from kvsim.request import NO_TTL, Kind, assumed_reply_s
from kvsim.traces.content import ContentPrompt
from kvsim.traces.draft import Draft
from kvsim.traces.scenarios import SCENARIOS

_COMPACT_AT_TOKENS = 120_000
_SESSIONS_PER_DOCUMENT = 10


class Shape(Struct, frozen=True):
    """What a user may change about a workload."""

    sessions: int
    duration_s: float  # sessions start at random within this time
    system_tokens: int
    session_ids: bool = True


class _Session:
    """Writes one conversation, keeping its clock and its prompt."""

    def __init__(self, number: int, shape: Shape, seed: int) -> None:
        self.random = Random(f"{seed} {number}")
        self.shape = shape
        self.seed = seed
        self.now_s = self.random.uniform(0, shape.duration_s)
        self._name = f"session-{number}"
        self._blocks = 0

    def open(self, tools: int = 0) -> None:
        """Start the prompt afresh, with the part that all sessions share."""
        self.prompt = ContentPrompt()
        for tool in range(tools):
            self.prompt.add_named("tool", str(tool), 200)
        if self.shape.system_tokens:
            self.prompt.add_named("system", "system", self.shape.system_tokens)
        self.shared_ends = [self.prompt.tokens] if self.prompt.tokens else []

    def size(self, median: int, spread: float = 0.8) -> int:
        """A log-normal number of tokens, at most 15 times the median."""
        return max(1, min(round(self.random.lognormvariate(log(median), spread)), 15 * median))

    def say(self, kind: Kind, tokens: int) -> None:
        self._blocks += 1
        self.prompt.add_named(kind, f"{self._name} {self._blocks}", tokens)

    def ask(self, reply: Kind, tokens: int) -> Draft:
        """Send the prompt, marked at its shared parts and its end, and append the reply."""
        marks = [(end, NO_TTL) for end in (*self.shared_ends, self.prompt.tokens)]
        draft = self.prompt.draft(0, round(self.now_s, 3), tokens, marks)
        draft.request.session = self._name if self.shape.session_ids else None
        self.say(reply, tokens)
        self.now_s += assumed_reply_s(tokens)
        return draft

    def pause(self) -> None:
        """A person reads and types, takes a break that outlasts 5 minutes, or leaves for longer."""
        low_s, high_s = self.random.choices([(10, 240), (330, 3000), (3700, 7200)], [75, 20, 5])[0]
        self.now_s += exp(self.random.uniform(log(low_s), log(high_s)))

    def repeats(self, mean: float) -> range:
        return range(1 + int(self.random.expovariate(1 / (mean - 0.5))))


def _coding_agent(session: _Session) -> Iterator[Draft]:
    session.open(tools=10)
    for _ in session.repeats(6):
        session.say("user", session.size(150))
        for _ in session.repeats(6):
            yield session.ask("tool_use", session.size(150))
            session.now_s += session.random.expovariate(1 / 4)
            session.say("tool_result", session.size(800, 1.1))
            if session.prompt.tokens > _COMPACT_AT_TOKENS:
                session.open(tools=10)
                session.say("user", session.size(3000, 0.3))
        yield session.ask("assistant", session.size(300))
        session.pause()


def _chat(session: _Session) -> Iterator[Draft]:
    session.open()
    for _ in session.repeats(5):
        session.say("user", session.size(80))
        yield session.ask("assistant", session.size(300))
        session.pause()


def _document_qa(session: _Session) -> Iterator[Draft]:
    session.open()
    # Zipf's law: the chance of the nth document falls as 1 / n.
    documents = max(1, session.shape.sessions // _SESSIONS_PER_DOCUMENT)
    document = int((documents + 1) ** session.random.random())
    tokens = Random(f"{session.seed} document {document}").randint(4_000, 30_000)
    session.prompt.add_named("user", f"document {document}", tokens)
    session.shared_ends.append(session.prompt.tokens)
    for _ in session.repeats(2):
        session.say("user", session.size(50))
        yield session.ask("assistant", session.size(200))
        session.pause()


WORKLOADS: dict[str, tuple[Callable[[_Session], Iterator[Draft]], Shape]] = {
    "coding_agent": (_coding_agent, Shape(120, 4 * 3600, 8_000)),
    "chat": (_chat, Shape(1_000, 2 * 3600, 1_000)),
    "document_qa": (_document_qa, Shape(2_000, 2 * 3600, 600)),
}


GENERATED = (*WORKLOADS, *SCENARIOS)


def generate(name: str, changes: dict[str, Any], seed: int) -> Iterator[Draft]:
    """The same seed gives the same requests, session by session."""
    if name in SCENARIOS:
        return SCENARIOS[name]()
    script, shape = WORKLOADS[name][0], structs.replace(WORKLOADS[name][1], **changes)
    return (draft for n in range(shape.sessions) for draft in script(_Session(n, shape, seed)))
