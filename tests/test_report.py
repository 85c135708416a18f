"""Pictures and pages."""

import re
from collections import Counter
from html import unescape
from itertools import combinations

import pytest

import kvsim
from kvsim.views.document import Document, Section
from kvsim.views.terminal import show
from tests.browser import opened
from tests.conftest import CASES
from tests.rows import block, mooncake_row, row
from tests.test_cli import SMALL, command, imported

NAME = "<img src=x onerror=alert(1)>$a^$.jsonl"
OF_A_RUN = ["hit_rate", "occupancy", "latency", "miss_causes", "worker_load", "session"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    axes = {
        "tiers.ssd.capacity": ["1GB", "10GB", "unlimited"],
        "router": ["sticky", "random"],
        "workers": [2, 100],
        "seed": [1, 2],
    }
    folder = tmp_path_factory.mktemp("sweep")
    return kvsim.sweep({"trace.sessions": 6}, sweep=axes, out=folder, jobs=1)


def assert_legible(picture):
    """No text is cut off, and no two ticks of an axis overlap."""
    picture.draw_without_rendering()
    drawn, (width, height) = picture.get_tightbbox(), picture.get_size_inches()
    assert drawn.x0 >= 0 <= drawn.y0 and drawn.x1 <= width and drawn.y1 <= height
    for axes in picture.axes:
        for axis in (axes.xaxis, axes.yaxis):
            upright = [text for text in axis.get_ticklabels() if not text.get_rotation()]
            boxes = [text.get_window_extent() for text in upright if text.get_text()]
            assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize("name", OF_A_RUN)
def test_pictures_of_a_run_are_legible_for_one_request_and_for_many(sweep, run_rows, name):
    for result in (sweep.point(0), sweep.point(2), run_rows([mooncake_row(0, [1])])):
        assert_legible(getattr(kvsim.plot, name)(result))


def test_sweep_pictures_show_the_mean_over_seeds_with_other_axes_held(sweep):
    held, x = {"workers": 2}, "tiers.ssd.capacity"
    lines = kvsim.plot.lines(sweep, x=x, by="router", where=held)
    heat_map = kvsim.plot.heat_map(sweep, x=x, y="router", where=held)
    points = sweep.points.query("workers == 2 and router == 'sticky'")
    expected = pytest.approx(list(points.groupby(x, sort=False)["hit_rate"].mean()))
    assert list(lines.axes[0].containers[0].lines[0].get_ydata()) == expected
    assert list(heat_map.axes[0].images[0].get_array()[0]) == expected
    for picture in (lines, heat_map):
        assert "workers=2" in picture.get_suptitle()
        assert_legible(picture)


def test_a_sessions_picture_marks_each_expiry(run_rows):
    rows = [row(time_s, block("a", 600, True), session="s") for time_s in (0, 60, 600, 5000)]
    legend = kvsim.plot.session(run_rows(rows), "s").axes[0].get_legend()
    assert {text.get_text() for text in legend.get_texts()} == {
        *("read from vram", "read from ssd", "written"),
        *("idle past vram's TTL", "idle past ssd's TTL"),
    }


def test_a_very_long_sessions_picture_stays_small(run_rows):
    result = run_rows([mooncake_row(400_000 * n, [1, 2]) for n in range(3000)], timing="instant")
    picture = kvsim.plot.session(result)
    assert picture.get_suptitle().endswith("1 in 6") and len(picture.to_svg()) < 500_000
    assert_legible(picture)


def test_a_picture_of_one_run_says_how_to_choose_it_from_a_sweep(sweep):
    with pytest.raises(kvsim.InputError, match=r"\.point\(N\)"):
        kvsim.plot.hit_rate(sweep)


def test_a_runs_page_leads_with_the_finding_and_keeps_names_as_text(write_trace, tmp_path):
    rows = [row(time_s, block("a", 600, True), session=NAME) for time_s in (0, 60)]
    result = kvsim.run(trace=write_trace(rows, NAME), out=tmp_path / "out")
    assert "<img" not in result._repr_html_()
    with opened(kvsim.report(tmp_path / "out")) as page:
        assert page.find_element("tag name", "h1").text.startswith("Hit rate 50.0%")
        assert NAME in page.find_element("tag name", "body").text
        assert len(page.find_elements("tag name", "img")) == 6


def test_a_sweeps_page_names_a_set_up_and_lists_them_all(sweep):
    with opened(kvsim.report(sweep.folder.path)) as page:
        assert "router=sticky" in page.find_element("tag name", "h1").text
        assert len(page.find_element("tag name", "tbody").find_elements("tag name", "tr")) == 12


def test_a_page_needs_no_latency(tmp_path):
    kvsim.sweep({"trace.sessions": 2, "timing": "instant"}, sweep={"workers": [1]}, out=tmp_path)
    assert "first token" not in kvsim.report(tmp_path).read_text().replace(
        "time to first token.", ""
    )


def test_a_table_lines_up_wide_characters_and_keeps_escapes_as_text(capsys):
    rows = [["Name", "Count", ""], ["日本語", "1", "a remark"], ["\x1b", "22", ""]]
    show(Document([], [], [Section("", [rows])]))
    lines = ["Name    Count", "日本語      1  a remark", r"\x1b       22"]
    assert capsys.readouterr().out.splitlines() == lines


def test_a_runs_summary_needs_no_library_to_print():
    assert not imported("run", *SMALL) & {"rich", "gzip", "html"}


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("run", kvsim.load),
        ("sweep", kvsim.load),
        ("plan", kvsim.load_plan),
        ("audit", kvsim.load_audit),
    ],
)
def test_the_terminal_the_notebook_and_the_page_say_the_same(tmp_path, name, load):
    def words(html):
        return unescape(re.sub("<[^>]*>", " ", html)).replace(".", "").split()

    given = [CASES / "usage.csv"] if name == "audit" else [*SMALL, "--set", "sweep.workers=1,2"]
    printed = command(name, *given, "--out", tmp_path).stdout.partition("For pictures")[0]
    in_terminal, in_notebook = Counter(words(printed)), Counter(words(load(tmp_path)._repr_html_()))
    assert in_terminal.total() > 50 and not in_terminal - in_notebook
    assert not in_notebook - Counter(words(kvsim.report(tmp_path).read_text()))
