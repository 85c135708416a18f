"""`kvsim.plan`: the curves that a trace allows, and the set-up that meets the targets."""

from collections.abc import Mapping
from typing import Any

from kvsim.config.loading import Setting, Source, build_config, read_settings
from kvsim.config.resolve import build_setup, load_trace
from kvsim.config.schema import Config
from kvsim.plans.choice import choose
from kvsim.plans.grid import curve_findings, measure
from kvsim.results.documents import document_folder, load_document, save_document
from kvsim.results.shown import Shown
from kvsim.runner import collector_paused, provenance
from kvsim.sim.replay import Progress
lazy from kvsim.output import Place

_SUMMARY_NAME = "plan.json"


class Plan(Shown):
    """`summary` is what `kvsim plan --json` prints."""

    def __init__(self, summary: dict[str, Any]) -> None:
        self.summary = summary

    def __repr__(self) -> str:
        return f"<kvsim.Plan: a hit rate of up to {self.summary['ceiling_hit_rate']:.2%}>"

    def save(self, folder: Place) -> None:
        save_document(folder, _SUMMARY_NAME, self.summary, {})


def load_plan(folder: Place) -> Plan:
    return Plan(load_document(folder, _SUMMARY_NAME))


def plan(
    config: Source = None,
    *overrides: Mapping[str, Any],
    out: Place | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> Plan:
    """Give hit rate against capacity and TTL; and with `targets`, the cheapest set-up for them.

    Settings are given as to `kvsim.run`. `out` is a folder to save the plan in.
    """
    given = read_settings(config, *overrides, settings, {"tensors": "none"})
    checked = build_config(given)
    with document_folder(out, overwrite, [checked.trace.source]) as output:
        result = _plan(given, checked, progress)
        if output:
            result.save(output)
    return result


def _plan(given: list[Setting], checked: Config, progress: Progress | None) -> Plan:
    setup = build_setup(checked)
    with collector_paused():
        trace = load_trace(checked, setup.book)
        measured = measure(trace, setup)
        summary = curve_findings(trace, setup, *measured)
        if checked.targets.hit_rate or checked.targets.ttft_p99:
            summary |= choose(given, checked, setup, trace, measured, progress)
    return Plan(summary | provenance(checked, setup, trace, "trials" in summary))
