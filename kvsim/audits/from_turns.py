"""The reach of calls whose log has turns and counters, but no prompts."""

from kvsim.audits.reach import Reach, Span, kind_of
from kvsim.rules.providers import Providers
from kvsim.traces.logs.call import Log
from kvsim.traces.logs.turns import Base, Turn, infer_turns


def reach_of_turns(log: Log, providers: Providers) -> list[Reach]:
    """Each call marks its system prompt and its last block."""
    entries: dict[Turn | Base, int] = {}
    reaches = []
    for turn in infer_turns(log):
        call, base, kept, stored = turn.call, turn.base, turn.kept, turn.stored_tokens
        rules = providers.rules(call.model)
        parameters = rules.parameters
        automatic = parameters.mechanism == "prefix"
        step, minimum = parameters.step if automatic else 1, parameters.minimum or 1
        ttl_s = (
            providers.usual_ttl_s(rules, call.model)
            if automatic or parameters.automatic
            else turn.ttl_s
        )
        hits, marks = [], []
        spans: list[Span] = []
        if kept and kept.stored_tokens < minimum:
            spans.append(
                (kept.stored_tokens, "below_minimum" if kept.stored_tokens else "not_marked", "")
            )
        elif kept:
            distance = turn.blocks if parameters.positions == "blocks" else turn.positions
            if distance < parameters.lookback or automatic:
                hits.append((entries[kept], kept.stored_tokens - kept.stored_tokens % step))
                spans += [(kept.stored_tokens, "partial_block", "")] * automatic
            else:
                spans.append(
                    (kept.stored_tokens, "lookback", f"{distance} blocks since the last breakpoint")
                )
        warm = turn.warm_tokens
        if minimum <= base.tokens <= stored:
            entry, known = entries.setdefault(base, len(entries)), base.tokens - base.tokens % step
            if call.previous or call.subagent or warm:
                hits.append((entry, known))
            marks.append((entry, base.tokens, ttl_s))
            warm = warm or known * (base.outside and call.previous is not None)
        # A call that adds nothing to what it keeps marks the same entry again.
        same = kept and kept.stored_tokens == stored
        entries[turn] = entries[kept] if kept and same else len(entries)
        if stored >= minimum:
            marks.append((entries[turn], stored, ttl_s))
        if turn.loss and call.previous:
            whole = turn.loss[0] == "compaction"
            spans.append((call.prompt_tokens if whole else call.previous.prompt_tokens, *turn.loss))
        elif call.previous is None and call.subagent:
            cause = "compaction" if "agent-acompact" in call.file else "new_subagent"
            spans.append((call.prompt_tokens, cause, ""))
        reaches.append(Reach(call, hits, marks, spans, kind_of(call, rules), len(entries), warm))
    return reaches
