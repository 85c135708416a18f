"""An audit's findings, as the JSON that `kvsim audit --json` prints."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from heapq import nlargest
from typing import Any

import numpy as np
from msgspec import Struct, structs

from kvsim.audits.misses import CAUSES, Miss
from kvsim.audits.what_ifs import WhatIf
from kvsim.pricing.bill import Array, Bill
from kvsim.pricing.rates import Usage
from kvsim.traces.logs.call import Call, Log
from kvsim.traces.logs.times import day_of

MOST_MISSES = 100
_LEAST_ERROR = 0.01  # of the input cost; errors of opposite signs can cancel by chance
_UNCHECKED_ERROR = 0.03  # assumed, where there are no counters to check the replay against


class Audited(Struct):
    """One log. `usage` is recorded where it can be; the rest is None for a log of totals."""

    log: Log
    bill: Bill
    usage: Usage
    replayed: Usage | None = None
    always_hits: Usage | None = None
    misses: list[Miss] = []
    replayed_misses: list[Miss] = []
    what_ifs: list[WhatIf] = []


class _Table:
    """Several logs' calls, one after another."""

    def __init__(self, parts: Sequence[Audited]) -> None:
        self.calls = [call for part in parts for call in part.log.calls]
        self.days = [day_of(call.start_s) for call in self.calls]
        self.priced = np.concatenate([part.bill.priced for part in parts])
        self.rates = _joined([part.bill.rates for part in parts])
        self.requests = np.array([call.requests for call in self.calls])

    def totals(self, usage: Usage, keys: Sequence[Any] | None = None) -> dict[Any, dict[str, Any]]:
        """For each key, or under None for all calls."""
        numbers: dict[Any, int] = {}
        if keys is None:
            numbers[None], groups = 0, np.zeros(len(self.calls), int)
        else:
            groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys])

        def sums(values: Array) -> list[int]:
            return list(map(int, np.bincount(groups, values)))

        counters = map(Usage, *map(sums, structs.astuple(usage)))
        costs = (
            self.rates.cost(usage),
            self.rates.input_cost(usage),
            self.rates.cost(usage.uncached()),
        )
        rows = zip(
            sums(self.requests),
            counters,
            sums(self.priced),
            *(np.bincount(groups, usd).round(9).tolist() for usd in costs),
            strict=True,
        )
        return {key: _totals(*row) for key, row in zip(numbers, rows, strict=True)}


def _joined(parts: Sequence[Any]) -> Any:
    """Usages or rates that are arrays, end to end."""
    return type(parts[0])(*map(np.concatenate, zip(*map(structs.astuple, parts), strict=True)))


def _totals(requests: int, usage: Usage, priced: int, *costs_usd: float) -> dict[str, Any]:
    names = ("cost_usd", "input_cost_usd", "uncached_cost_usd")
    return {
        "requests": requests,
        **usage.named(),
        "write_tokens_by_ttl": {"5m": usage.written, "1h": usage.written_1h},
        "hit_rate": usage.hit_rate,
        "reads_per_output_token": usage.reads_per_output_token,
        **{name: usd if priced else None for name, usd in zip(names, costs_usd, strict=True)},
    }


def summarise(parts: Sequence[Audited]) -> dict[str, Any]:
    table, usage = _Table(parts), _joined([part.usage for part in parts])
    calls, dates = table.calls, {day: day and _date(day * 86400)[:10] for day in set(table.days)}
    groups = {
        "by_model": [call.model or "(not named)" for call in calls],
        "by_day": [dates[day] or "(not dated)" for day in table.days],
        "by_session": [call.session or "(not named)" for call in calls],
    }
    summary = table.totals(usage)[None] | _by_cause(parts)
    summary |= {
        name: dict(sorted(table.totals(usage, keys).items())) for name, keys in groups.items()
    }
    unpriced = np.flatnonzero(~table.priced)
    summary["unpriced_models"] = sorted({groups["by_model"][index] for index in unpriced})
    summary["unpriced_requests"] = len(unpriced)
    avoidable = [(miss, part) for part in parts for miss in part.misses]
    summary["misses"] = [
        miss_row(miss, part.log.calls[miss.call], part.bill)
        for miss, part in nlargest(
            MOST_MISSES, avoidable, lambda pair: (pair[0].cost_usd, pair[0].tokens)
        )
    ]
    replayed = [part for part in parts if part.replayed]
    summary |= dict.fromkeys(["simulated", "replay_error", "always_hits_error", "recommendation"])
    return summary | {"what_ifs": []} | (_replay_findings(replayed) if replayed else {})


def miss_row(miss: Miss, call: Call, bill: Bill) -> dict[str, Any]:
    return {
        "cause": miss.cause,
        "tokens": miss.tokens,
        "cost_usd": miss.cost_usd if bill.priced[miss.call] else None,
        "detail": miss.detail,
        "session": call.session,
        "time": _date(call.start_s) if day_of(call.start_s) else f"{call.start_s:.0f} s",
        "model": call.model,
        "place": f"{call.file}:{call.line}",
    }


def _date(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _by_cause(parts: Sequence[Audited], replayed: bool = False) -> dict[str, Any]:
    """What has no other cause is new; in a log that cannot be replayed, it is unexplained."""
    tokens, counts, costs = (dict.fromkeys(CAUSES, zero) for zero in (0, 0, 0.0))
    for part in parts:
        usage: Any = part.replayed if replayed else part.usage
        rest = usage.prompt - usage.read
        for miss in part.replayed_misses if replayed else part.misses:
            rest[miss.call] -= miss.tokens
            tokens[miss.cause] += miss.tokens
            counts[miss.cause] += 1
            costs[miss.cause] += miss.cost_usd
        cause = "new" if part.replayed else "unexplained"
        tokens[cause] += int(rest.sum())
        counts[cause] += int((rest > 0).sum())
        costs[cause] += float((rest * part.bill.miss_usd_per_token(usage)).sum())
    return {"missed_tokens": tokens, "missed_requests": counts, "missed_cost_usd": costs}


def _replay_findings(parts: Sequence[Audited]) -> dict[str, Any]:
    table = _Table(parts)
    real, replayed, hopeful = (
        _joined([getattr(p, n) for p in parts]) for n in ("usage", "replayed", "always_hits")
    )
    simulated = table.totals(replayed)[None]
    checked = np.array([call.usage is not None for call in table.calls])
    error = _error(replayed, real, table.rates, checked)
    now_usd = simulated["input_cost_usd"] or 0.0
    share = max(abs(error["input_cost"] or 0), _LEAST_ERROR) if error else _UNCHECKED_ERROR
    merged: dict[tuple[str, str | None], float] = defaultdict(float)
    for option in (option for part in parts for option in part.what_ifs):
        merged[option.name, option.setting] += option.saving_usd
    options: list[dict[str, Any]] = [
        {"name": name, "input_cost_usd": now_usd - usd, "saving_usd": usd, "setting": setting}
        for (name, setting), usd in sorted(merged.items(), key=lambda item: -item[1])
        if now_usd
    ]
    worthwhile = (o for o in options if o["setting"] and o["saving_usd"] > share * now_usd)
    return {
        "simulated": simulated
        | {"missed_tokens": _by_cause(parts, replayed=True)["missed_tokens"]},
        "replay_error": error,
        "always_hits_error": _error(hopeful, real, table.rates, checked),
        "least_trusted_saving_usd": share * now_usd,
        "what_ifs": options,
        "recommendation": next(worthwhile, None),
    }


def _error(model: Any, real: Any, rates: Any, checked: Array) -> dict[str, Any] | None:
    """Over the calls that have recorded counters."""
    if not checked.any():
        return None
    miss = (model.read - real.read)[checked]
    real_usd, model_usd = (rates.input_cost(usage)[checked].sum() for usage in (real, model))
    return {
        "requests_within_1_percent": float((abs(miss) <= real.prompt[checked] / 100).mean()),
        "hit_rate": float(miss.sum() / (real.prompt[checked].sum() or 1)),
        "input_cost": float(model_usd / real_usd - 1) if real_usd else None,
    }
