"""Small random fleets and traces, dense in forks, mixed TTLs, pressure and ties.

Times and rates are multiples of powers of two, so that sums are exact and a closed form must
equal its step-by-step sum to the last bit.
"""

from dataclasses import dataclass
from itertools import accumulate
from math import ceil, inf

from msgspec.structs import replace

from kvsim.cache.eviction import Policy
from kvsim.cache.eviction.likely_reuse import LikelyReuse
from kvsim.hardware.step_time import StepTime
from kvsim.rules.book import RuleBook
from kvsim.sim.replay import Replay
from kvsim.sim.setup import RouterSpec, Setup, TierSpec
from kvsim.traces.assemble import assemble
from kvsim.traces.content import ContentPrompt
from kvsim.traces.draft import Naming, Reading

ROUTERS = ["round_robin", "cache_aware", "least_loaded", "sticky", "approximate", "soonest"]


@dataclass
class Prompt:
    arrival_s: float
    workspace: str
    blocks: list  # of (kind, name, tokens)
    breakpoints: list
    output_tokens: int
    reply: tuple
    row: int
    session: str = None
    think_s: float = None

    def __post_init__(self):
        self.block_ends = list(accumulate(tokens for _, _, tokens in self.blocks))
        self.size = self.block_ends[-1]
        self.names, prefix = [], self.workspace
        for block in (*self.blocks, self.reply):
            prefix += repr(block)
            self.names += [f"{prefix}{index}" for index in range(block[2])]


def random_prompts(random):
    prompts, now_s = [], 0
    gaps_s = random.choice([[0, 0, 1, 2, 8], [0, 1, 20, 150, 300], [0, 4, 100, 400, 1800, 3600]])
    ttls_s = random.choice([[inf], [inf], [300, 3600], [300, 3600, inf]])
    for number in range(random.randint(2, 30)):
        blocks, workspace = [], random.choice("aaab")
        if prompts and random.random() < 0.85:
            parent = random.choice(prompts[-6:])
            blocks, workspace = parent.blocks[:], parent.workspace
            if random.random() < 0.35:
                del blocks[random.randint(1, len(blocks)) :]
            elif parent.output_tokens and len(blocks) < 9 and random.random() < 0.6:
                blocks.append(parent.reply)
        open_ended = not blocks or blocks[-1][0] == "assistant"
        for _ in range(random.randint(open_ended, 3 if len(blocks) < 9 else open_ended)):
            blocks.append(("user", random.choice("xy"), random.choice([1, 2, 5])))
        ends = list(accumulate(tokens for _, _, tokens in blocks))
        marked = {random.choice(ends) for _ in range(random.randint(0, 3))}
        marked |= {ends[-1]} if random.random() < 0.8 else set()
        marks = [(end, random.choice(ttls_s)) for end in sorted(marked)]
        output = random.choice([0, 1, 2, 5, 13])
        # A trace tells the replies to one prompt apart only by their lengths.
        while any((p.blocks, p.output_tokens) == (blocks, output) for p in prompts):
            output += 1
        reply = ("assistant", str(number), output)
        prompts.append(Prompt(now_s, workspace, blocks, marks, output, reply, number))
        now_s += random.choice(gaps_s)
    return prompts


def random_setup(random, prompts, *, timed=None, roomy=False):
    page = random.choice([1, 2, 4])
    workers = random.choice([1, 1, 2, 3])
    largest = ceil(max(prompt.size + prompt.output_tokens for prompt in prompts) / page)
    tiers, shared_by = [], 1
    for level in range(random.choice([1, 2, 2, 3])):
        scale = inf if roomy else random.choice([1, 1, 1.5, 3, inf])
        shared_by = random.choice([shared_by, workers]) if level else 1
        rates = (random.choice([1, 16]), random.choice([0.25, 4]), 0.25) if level else (inf, inf, 0)
        tiers.append(
            TierSpec(
                f"tier{level}",
                scale if scale == inf else int(largest * scale),
                random.choice([3600, 3600, 600, inf] if level else [300, 300, 16, inf]),
                shared_by,
                random.choice([0.25, 0.5, 1]),
                *rates,
            )
        )
    name = random.choice(["two-tier", "anthropic", "openai", "vllm"])
    overrides = {"minimum": random.choice([0, 2, 6]), "lookback": random.choice([1, 3, 20])}
    if name == "openai":
        overrides["step"] = 3
    if random.random() < 0.3:
        overrides["cache_output"] = True
    unit_s = random.choice([1 / 64, 1 / 4, 2])
    step_time = StepTime(8 * unit_s, unit_s / 4, 4, unit_s, unit_s / 2, unit_s / 16, unit_s / 32)
    return Setup(
        workers=workers,
        router=RouterSpec(random.choice(["round_robin", "cache_aware"]), load_weight=0.25),
        book=RuleBook(name, page, **overrides),
        tiers=tiers,
        page_tokens=page,
        page_bytes=1,
        max_batch_tokens=random.choice([3, 8, 64]),
        max_sequences=random.choice([2, 8]),
        step_time=step_time if (random.random() < 0.75 if timed is None else timed) else None,
    )


class ByOutput(Policy):
    """Far from the order of use, and with ties."""

    def rank(self, request, now_s):
        return [now_s - 100, now_s, 50][request.output_tokens % 3]


def varied(random, prompts, setup):
    """The set-up with other policies, and perhaps a closed loop."""
    sessions = random.choice(["uvwxyz", "uvwxyz", [None, None, "u"]])
    for prompt in prompts:
        prompt.session, prompt.think_s = random.choice(sessions), random.choice([0.125, 4, 400])
    return replace(
        setup,
        router=RouterSpec(random.choice(ROUTERS), random.choice([inf, 200]), 0.25),
        eviction=random.choice([None, ByOutput, LikelyReuse]),
        write_policy=random.choice(["write_back", "write_through", "second_use"]),
        closed_loop=random.random() < 0.4,
        offloads_replies=random.random() < 0.5,
        loads_if_sooner=random.random() < 0.4,
        overlaps_loads=random.random() < 0.3,
    )


def to_requests(prompts, setup):
    drafts = []
    for line, prompt in enumerate(prompts):
        content = ContentPrompt()
        for block in prompt.blocks:
            content.add_named(*block)
        draft = content.draft(line, prompt.arrival_s, prompt.output_tokens, prompt.breakpoints)
        draft.request.workspace = prompt.workspace
        draft.request.session, draft.request.think_s = prompt.session, prompt.think_s
        drafts.append(draft)
    naming = Naming(replies=setup.book[None].parameters.cache_output)
    return assemble("scenario", Reading(drafts), naming).requests


def replay(prompts, setup, checked=False):
    done = Replay(setup, to_requests(prompts, setup), batch_size=1)
    if checked:
        step = done.env.step
        done.env.step = lambda: (step(), done.fleet.check_invariants())
    done.run()
    return done
