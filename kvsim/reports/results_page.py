"""The page of a run or a sweep."""

from collections.abc import Iterator

from kvsim.errors import InputError
from kvsim.reports import run_pictures, sweep_pictures
from kvsim.reports.findings import means, real_axes, run_findings, sweep_findings, sweep_notes
from kvsim.reports.measured import live_rows
from kvsim.reports.page import Page, Section
from kvsim.reports.sweep_text import sweep_rows
from kvsim.reports.timeline import session
from kvsim.results import display
from kvsim.results.tables import Run, Tables


def results_page(tables: Tables) -> Page:
    done = [number for number, summary in enumerate(tables.summaries) if "error" not in summary]
    if not done:
        raise InputError(f"{tables.folder.path} has no result yet: {tables.summaries[0]['error']}")
    number = max(
        done, key=lambda n: (not tables.columns["overloaded"][n], tables.columns["hit_rate"][n])
    )
    run, point = tables.point(number), tables.manifest.points[number]
    summary, subject = run.summary, display.subject_line(run.summary)
    footer = (
        f"{display.basis_line(summary)} kvsim {summary['kvsim_version']}, seed "
        f"{point.config['seed']}, trace SHA-256 {point.trace_hash[:16]}."
    )
    if not tables.axes:
        sections = list(_run_sections(run))
        return Page(
            subject,
            run_findings(summary),
            summary["notes"][summary["overloaded"] :],
            sections,
            point.config,
            footer,
        )
    detail = Section(
        f"Point {number}, which has the highest hit rate of those that keep up"
        if not summary["overloaded"]
        else f"Point {number}, which is overloaded",
        subject,
    )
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
