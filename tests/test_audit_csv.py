"""Audits of the CSVs that gateways export."""

import pytest

import kvsim

CLEAN = """timestamp,model,session,input_tokens,\
cache_creation_input_tokens,cache_read_input_tokens,output_tokens
2026-05-13T10:00:00Z,claude-sonnet-4-6,a,50,12000,0,100
2026-05-13T10:01:00Z,claude-sonnet-4-6,a,50,0,12000,100
2026-05-13T10:21:00Z,claude-sonnet-4-6,a,50,12000,0,100
"""


@pytest.fixture
def audit(tmp_path):
    def run(text, **settings):
        (tmp_path / "usage.csv").write_text(text, newline="")
        return kvsim.audit(tmp_path / "usage.csv", **settings).summary

    return run


def test_counters_give_the_bill_the_cause_and_a_change(audit):
    summary = audit(CLEAN)
    assert summary["cost_usd"] == pytest.approx(
        (150 * 3 + 24_000 * 3.75 + 12_000 * 0.3 + 300 * 15) / 1e6
    )
    assert (summary["misses"][0]["cause"], summary["recommendation"]["name"]) == (
        "expired",
        "all 1h",
    )


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Usage, May\n\n" + CLEAN.replace("\n", "\n,,,,,,\n", 2),
        CLEAN.replace(",", ";")
        .replace("12000", "12.000")
        .replace("2026-05-13T", "13.05.2026 ")
        .replace("Z", ""),
        CLEAN.replace("12000", '"12,000"')
        .replace("2026-05-13T", "5/13/26 ")
        .replace(":00Z", " AM"),
        CLEAN.replace(",", "\t")
        .replace("input_tokens", "Input Tokens")
        .replace("12000", "12000.0"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_audit(audit, saved):
    clean, other = audit(CLEAN), audit(saved)
    for key in ("cost_usd", "by_day", "missed_tokens", "what_ifs", "unreadable"):
        assert other[key] == clean[key]


def test_it_asks_whether_input_includes_cached_tokens(audit):
    unclear = CLEAN.replace(",50,", ",12050,")
    with pytest.raises(kvsim.InputError, match=r"csv\.input_includes_cached"):
        audit(unclear)
    assert (
        audit(unclear, csv={"input_includes_cached": True})["cost_usd"] == audit(CLEAN)["cost_usd"]
    )


def test_it_asks_which_way_round_a_date_is(audit):
    unclear = CLEAN.replace("2026-05-13T", "01/02/2026 ")
    with pytest.raises(kvsim.InputError, match=r"01/02/2026 .*csv\.day_first"):
        audit(unclear)
    assert list(audit(unclear, csv={"day_first": True})["by_day"]) == ["2026-02-01"]


def test_columns_of_other_names_are_asked_for_and_can_be_mapped(audit):
    renamed = CLEAN.replace("timestamp", "When").replace(
        "cache_read_input_tokens", "Cache hit tokens"
    )
    with pytest.raises(kvsim.InputError, match=r"csv\.columns\.timestamp"):
        audit(renamed)
    with pytest.raises(kvsim.InputError, match="Cache hit tokens"):
        audit(renamed, csv={"columns": {"timestamp": "When"}})
    columns = {"timestamp": "When", "read": "Cache hit tokens"}
    assert audit(renamed, csv={"columns": columns})["cache_read_tokens"] == 12_000


def test_daily_totals_give_only_the_bill_at_short_prompts_rates(audit, tmp_path):
    summary = audit(
        "date,model,uncached_input_tokens,cached_tokens\n2026-05-13,claude-sonnet-4-5,1000000,5000000\n"
    )
    assert (summary["cost_usd"], summary["simulated"], summary["what_ifs"]) == (4.5, None, [])
    with pytest.raises(kvsim.InputError, match="totals"):
        kvsim.run(trace=tmp_path / "usage.csv")


def test_a_bad_cell_is_shown_with_its_line(audit):
    summary = audit(CLEAN.replace(",0,12000,", ",0,lots,"))
    assert summary["requests"] == 2 and "usage.csv:3: 'lots'" in summary["unreadable"][0]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        (",0,12000,100", ",0,120", ":3: it has 6 cells, and the header 7"),
        (",0,12000,", ",0,12,000,", ":3: it has 8 cells"),
        ("13T10:01:00Z", "13 10:01 CST", ":3: '2026-05-13 10:01 CST' is not a date"),
        ("2026-05-13T10:01", "9999-05-13T10:01", "is not a date"),
    ],
)
def test_a_row_that_would_be_misread_is_left_out_and_shown(audit, old, new, fault):
    summary = audit(CLEAN.replace(old, new))
    assert summary["requests"] == 2 and fault in summary["unreadable"][0]


def test_an_open_quote_does_not_swallow_the_rest(audit):
    with pytest.raises(kvsim.InputError, match=r"line 2: .*quotes"):
        audit(CLEAN.replace(",a,", ',"a,', 1))


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(audit):
    with pytest.raises(kvsim.InputError, match="format the column as dates"):
        audit("time,input\n46155.41,5\n46155.42,5\n")


def test_javascripts_dates_keep_their_zone(audit):
    summary = audit("time,input\nWed May 13 2026 01:10:00 GMT+0200 (Central European),5\n")
    assert list(summary["by_day"]) == ["2026-05-12"]


def test_headers_in_another_script_can_be_mapped(audit):
    summary = audit("时间,输入\n1,5\n", csv={"columns": {"timestamp": "时间", "input": "输入"}})
    assert summary["prompt_tokens"] == 5


def test_a_column_may_hold_a_whole_prompt(audit):
    assert audit(f"time,input,body\n1,5,{'word ' * 100_000}\n")["requests"] == 1


def test_large_totals_are_exact(audit):
    assert audit("time,input\n1,100000017955\n")["prompt_tokens"] == 100_000_017_955
