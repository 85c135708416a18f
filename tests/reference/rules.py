"""The rule sets, by trying every candidate."""

from math import inf

from tests.reference.tier import deadline


def breakpoints(parameters, prompt):
    if parameters.mechanism == "prefix":
        end = prompt.size // parameters.step * parameters.step
        marks = [(end, inf)]
    else:
        marks = prompt.breakpoints
    return [(end, ttl_s) for end, ttl_s in marks if end >= max(1, parameters.minimum)]


def read(parameters, prompt, resident, entries, now_s):
    marks = breakpoints(parameters, prompt)
    candidates = []
    for end, _ in marks:
        if parameters.mechanism == "prefix":
            last = min(end, prompt.size - parameters.recompute_last_token)
            candidates += range(0, last + 1, parameters.step)
        else:
            candidates += [e for e in prompt.block_ends if e <= end][-parameters.lookback :]
    if parameters.mechanism == "entries":
        candidates = [end for end in candidates if is_alive(entries, prompt.names[end - 1], now_s)]
    return max((end for end in candidates if parameters.minimum <= end <= resident), default=0)


def is_alive(entries, name, now_s):
    return name in entries and now_s < deadline(*entries[name])


def with_reply(parameters, prompt):
    """How many tokens stay cached once the reply has ended, or 0 if the reply adds none."""
    marks = breakpoints(parameters, prompt)
    stored = marks[-1][0] if marks else 0
    end = prompt.size + prompt.output_tokens
    if parameters.mechanism == "prefix":
        end = (end - 1) // parameters.step * parameters.step
    elif stored < prompt.size:
        return 0
    kept = parameters.cache_output and prompt.output_tokens and end >= parameters.minimum
    return end if kept and end > stored else 0
