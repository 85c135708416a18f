"""`kvsim.report`: saved results as one HTML page that needs no other file."""

import os
import warnings
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import StringIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader
from msgspec import Struct
from ruamel.yaml import YAML

from kvsim.audits import display as audit_display
from kvsim.audits.result import Audit, load_audit
from kvsim.errors import InputError
from kvsim.plans.result import Plan, load_plan
from kvsim.reports import audit_pictures, plan_pictures, run_pictures, sweep_pictures
from kvsim.reports.canvas import Picture
from kvsim.reports.findings import means, real_axes, run_findings, sweep_findings, sweep_notes
from kvsim.reports.measured import live_rows
from kvsim.reports.sweep_text import sweep_rows
from kvsim.reports.timeline import session
from kvsim.results import display
from kvsim.results.display import Rows
from kvsim.results.files import write_bytes
from kvsim.results.tables import Run, Tables, load


class Section(Struct, frozen=True):
    heading: str
    text: str = ""
    pictures: list[Picture] = []
    tables: list[Rows] = []


class Page(Struct, frozen=True):
    subject: str
    findings: list[str]
    notes: list[str]
    sections: list[Section]
    settings: dict[str, Any]
    footer: str


def report(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
) -> Path:
    """Write the page to `out`, by default report.html in the folder, and return its path."""
    if out is not None and Path(out).expanduser().exists() and not overwrite:
        raise InputError(f"{out} exists; choose another --out, or add --overwrite")
    path = Path(out or Path(folder, "report.html")).expanduser()
    if Path(folder, "audit.json").expanduser().exists():
        page = _audit_page(load_audit(folder))
    elif Path(folder, "plan.json").expanduser().exists():
        page = _plan_page(load_plan(folder))
    else:
        page = _results_page(load(folder))
    write_bytes(path, _render(page).encode())
    return path


def _render(page: Page) -> str:
    templates = Environment(
        loader=PackageLoader("kvsim.reports"), autoescape=True, trim_blocks=True
    )
    templates.filters["svg"] = lambda picture: b64encode(picture.to_svg()).decode()
    settings = StringIO()
    YAML().dump(page.settings, settings)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        return templates.get_template("page.html").render(page=page, settings=settings.getvalue())


def _plan_page(plan: Plan) -> Page:
    summary = plan.summary
    bound = "The clairvoyant bound is the most that any eviction policy could read."
    sections = [
        Section("Capacity", bound, [plan_pictures.capacity_curve(plan)], [plan.capacity_rows()]),
        Section("TTL", "", [plan_pictures.ttl_curve(plan)], [plan.ttl_rows()]),
    ]
    if summary.get("trials"):
        prices = "Hardware prices are assumed rents, which the settings below give."
        sections.insert(
            0, Section("Set-ups", prices, [plan_pictures.frontier(plan)], [plan.choice_rows()])
        )
    subject = f"{': '.join(display.trace_line(summary))}. {display.fleet_line(summary['config'])}."
    footer = f"{display.basis_line(summary)} kvsim {summary['kvsim_version']}."
    return Page(subject, plan.findings(), plan.notes(), sections, summary["config"], footer)


def _audit_page(audit: Audit) -> Page:
    summary = audit.summary

    def drawn(picture: Callable[[Audit], Picture]) -> list[Picture]:
        with suppress(InputError):  # nothing to draw
            return [picture(audit)]
        return []

    trust = "The what-ifs come from a replay. This is how far it is from what was recorded."
    groups = [audit_display.group_rows(summary, name, 14) for name in ("model", "day", "session")]
    settings = [
        ["Change", ""],
        *([o["name"], o["setting"]] for o in summary["what_ifs"] if o["setting"]),
    ]
    sections = [
        Section(
            "What to change",
            "",
            drawn(audit_pictures.savings),
            [audit_display.what_if_rows(summary), settings],
        ),
        Section("How far to trust this", trust, tables=[audit_display.error_rows(summary)]),
        Section(
            "Why it missed",
            "",
            drawn(audit_pictures.miss_costs),
            [audit_display.miss_rows(summary, 15)],
        ),
        Section("The bill", "", drawn(audit_pictures.daily_cost), groups),
    ]
    sections = [s for s in sections if s.pictures or any(rows[1:] for rows in s.tables)]
    findings = [
        audit_display.advice(summary),
        *(f"{line(summary)}." for line in (audit_display.bill_line, audit_display.usage_line)),
    ]
    footer = f"{audit_display.basis_line(summary)} kvsim {summary['kvsim_version']}."
    return Page(
        f"An audit of {', '.join(summary['formats'])}",
        findings,
        audit_display.remarks(summary),
        sections,
        {},
        footer,
    )


def _results_page(tables: Tables) -> Page:
    done = [number for number, summary in enumerate(tables.summaries) if "error" not in summary]
    if not done:
        raise InputError(f"{tables.folder.path} has no result yet: {tables.summaries[0]['error']}")
    number = max(done, key=lambda n: tables.summaries[n]["hit_rate"])
    run, point = tables.point(number), tables.manifest.points[number]
    summary, trace = run.summary, ": ".join(display.trace_line(run.summary))
    footer = (
        f"{display.basis_line(summary)} kvsim {summary['kvsim_version']}, seed "
        f"{point.config['seed']}, trace SHA-256 {point.trace_hash[:16]}."
    )
    subject = f"{trace}. {display.fleet_line(point.config)}."
    if not tables.axes:
        sections = list(_run_sections(run))
        return Page(
            subject, run_findings(summary), summary["notes"], sections, point.config, footer
        )
    detail = Section(f"Point {number}, which has the highest hit rate", subject)
    sections = [*_sweep_sections(tables), detail, *_run_sections(run)]
    traces = dict.fromkeys(display.trace_line(tables.summaries[n])[0] for n in done)
    subject = (
        f"{len(tables.summaries):,} points over {', '.join(tables.axes)}, on {', '.join(traces)}."
    )
    return Page(
        subject, sweep_findings(tables), sweep_notes(tables), sections, point.config, footer
    )


def _sweep_sections(tables: Tables) -> Iterator[Section]:
    axes = len(real_axes(tables))
    for metric, heading in (("hit_rate", "Hit rate"), ("ttft_p99_s", "Time to first token")):
        if axes and means(tables, metric):
            draw = [sweep_pictures.lines, sweep_pictures.heat_map][:axes]
            yield Section(heading, pictures=[picture(tables, metric) for picture in draw])
    yield Section("All set-ups", "TTFT is the time to first token.", tables=[sweep_rows(tables)])


def _run_sections(run: Run) -> Iterator[Section]:
    summary = run.summary
    yield Section(
        "Tiers",
        "A hit rate is tokens read over all prompt tokens, so a write counts as a miss.",
        [run_pictures.hit_rate(run), run_pictures.occupancy(run)],
        [display.tier_rows(summary)],
    )
    yield Section("Misses", pictures=[run_pictures.miss_causes(run)])
    if summary["ttft_s"]["mean"] is not None:
        yield Section("Latency", "", [run_pictures.latency(run)], [display.latency_rows(summary)])
    if "live" in summary:
        text = f"{summary['corrupt_blocks']:,} blocks did not come back as written."
        yield Section("Measured with real tensors", text, tables=live_rows(summary["live"]))
    if summary["config"]["workers"] > 1:
        yield Section("Workers", pictures=[run_pictures.worker_load(run)])
    text = "Each bar is one request's prompt. A pause longer than a TTL loses that tier's copy."
    yield Section("One session", text, [session(run)])
