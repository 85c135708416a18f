"""Audits of agents' transcripts, which have counters but no prompts."""

import gzip
import json

import pytest

import kvsim
from tests.browser import opened
from tests.logs import rollout, transcript
from tests.test_cli import command
from tests.test_report import assert_legible

COUNTERS = ("requests", "input_tokens", "cache_write_tokens", "cache_read_tokens", "output_tokens")
WITH_A_PAUSE = [(0, 20_000, 0), (60, 1000, 20_000), (1000, 22_000, 0), (1060, 1000, 22_000)]


@pytest.fixture(scope="module")
def claude_code(public_data):
    return kvsim.audit(public_data("claude-code"))


def counters(summary):
    return tuple(summary[name] for name in COUNTERS)


def test_claude_codes_totals_count_each_request_once(claude_code):
    summary = claude_code.summary
    assert counters(summary) == (1967, 72_419, 4_693_026, 118_241_834, 441_284)
    assert (summary["write_tokens_by_ttl"]["1h"], len(summary["by_session"])) == (821_619, 53)
    for part in (summary, summary["simulated"]):
        assert (
            sum(part["missed_tokens"].values()) == part["prompt_tokens"] - part["cache_read_tokens"]
        )
    for name in ("by_model", "by_day", "by_session"):
        assert sum(g["cost_usd"] for g in summary[name].values()) == pytest.approx(
            summary["cost_usd"]
        )


def test_the_free_replay_is_close_and_beats_always_hits(claude_code):
    error, naive = (claude_code.summary[key] for key in ("replay_error", "always_hits_error"))
    assert error["requests_within_1_percent"] >= 0.95
    assert abs(error["hit_rate"]) <= 0.003 < abs(naive["hit_rate"])
    assert abs(error["input_cost"]) <= 0.03 < abs(naive["input_cost"])


def test_the_replay_does_not_see_later_reads_and_writes(write_trace):
    shuffled = [WITH_A_PAUSE[0], *((t, w + r - 7, 7) for t, w, r in WITH_A_PAUSE[1:])]
    one, other = (
        kvsim.audit(write_trace(transcript(*t))).summary for t in (WITH_A_PAUSE, shuffled)
    )
    assert counters(one["simulated"]) == counters(other["simulated"]) == counters(one)


def test_codex_weka_and_azure_totals(public_data):
    totals = {
        "codex": (9, 95_819, 1912),
        "weka": (1168, 117_626_321, 550_484),
        "azure": (2000, 2_209_565, 529_807),
    }
    for name, expected in totals.items():
        path = public_data(name)
        run = kvsim.run({"tiers.vram.capacity": "unlimited"}, trace=path, timing="instant")
        for summary in (kvsim.audit(path).summary, run.summary):
            assert (
                summary["requests"],
                summary["prompt_tokens"],
                summary["output_tokens"],
            ) == expected
            assert name != "azure" or "no prefixes" in str(summary["notes"])
    assert kvsim.audit(public_data("codex")).summary["cache_read_tokens"] == 79_488


def test_a_pause_is_priced_and_the_hour_is_recommended_where_pauses_are_common(write_trace):
    turns = [(600 * n, 20_000 + 100 * n, 0) for n in range(6)]
    summary = kvsim.audit(write_trace(transcript(*turns))).summary
    miss = summary["misses"][0]
    assert (miss["cause"], miss["detail"], miss["session"]) == ("expired", "idle for 10 min", "s")
    assert miss["cost_usd"] == pytest.approx(20_400 * (3.75 - 0.3) / 1e6)
    assert "ENABLE_PROMPT_CACHING_1H=1" in summary["recommendation"]["setting"]
    assert all(o["setting"] is None for o in summary["what_ifs"] if "pings" in o["name"])


def test_steady_work_is_told_5m_if_it_pays_for_an_hour_and_else_nothing(write_trace):
    turns = [(0, 20_000, 0), (60, 1000, 20_000), (120, 1000, 21_000)]
    advice = [
        kvsim.audit(write_trace(transcript(*turns, ttl=t))).summary["recommendation"]
        for t in ("1h", "5m")
    ]
    assert "FORCE_PROMPT_CACHING_5M" in advice[0]["setting"] and advice[1] is None


def test_compaction_a_switch_and_a_mystery_are_told_apart(write_trace):
    lines = transcript((0, 50_000, 0), (9, 51_000, 0), (20, 52_000, 0), (30, 9000, 0))
    for line in lines[5::2]:
        line["message"]["model"] = "claude-opus-4-6"
    boundary = {
        "type": "system",
        "subtype": "compact_boundary",
        "logicalParentUuid": lines[5]["uuid"],
    }
    lines[6]["parentUuid"] = "boundary"
    lines.insert(6, boundary | {"uuid": "boundary"})
    misses = kvsim.audit(write_trace(lines)).misses
    found = list(zip(misses["cause"], misses["tokens"], strict=True))
    assert found == [("unexplained", 50_000), ("model_switch", 51_000), ("compaction", 9000)]


@pytest.mark.parametrize(("model", "read"), [("gpt-5.4", 5120), ("gpt-5.6", 6400)])
def test_in_codex_a_user_turn_strips_older_models_reasoning(write_trace, model, read):
    turns = [(0, "user_message", 5120, 0), (9, "function_call_output", 6400, 5120)]
    lines = rollout(*turns, (20, "user_message", 7000, read), model=model)
    requests = kvsim.audit(write_trace(lines)).requests
    assert list(requests["simulated_read_tokens"]) == [0, 5120, read]


def test_a_request_only_inside_another_line_counts_once(write_trace, tmp_path):
    main, agent = transcript((0, 9000, 0)), transcript((5, 3000, 0), (9, 50, 3000), session="a")
    progress = [{"type": "progress", "data": {"agentId": "a", "message": line}} for line in agent]
    results = [agent[-1]["message"]["usage"], {"input_tokens": 77}]
    main += progress * 2 + [main[0] | {"toolUseResult": {"usage": usage}} for usage in results]
    write_trace(main, "main.jsonl")
    without_file = counters(kvsim.audit(tmp_path).summary)
    write_trace(agent, "agent-a.jsonl")
    write_trace(main, "resumed.jsonl")
    assert counters(kvsim.audit(tmp_path).summary) == without_file == (4, 77, 12_050, 3000, 27)


def test_bad_lines_are_counted_and_the_rest_are_read(tmp_path):
    lines = transcript(*WITH_A_PAUSE) + transcript((0, 5, 0), session="x", model="<synthetic>")
    lines[1]["message"]["content"][0]["text"] = "half an emoji \ud83d"
    data = "\ufeff" + "\r\n\r\n".join(map(json.dumps, lines)) + '\n{"type": "assist'
    (tmp_path / "log.jsonl.gz").write_bytes(gzip.compress(data.encode()))
    summary = kvsim.audit(tmp_path).summary
    assert (summary["requests"], summary["unreadable"]) == (
        4,
        [
            f"{tmp_path}/log.jsonl.gz:20: the last line is cut short; "
            "if the file is still being written, wait, or remove it"
        ],
    )


def test_an_unknown_model_is_named_and_not_priced_as_zero(write_trace):
    summary = kvsim.audit(write_trace(transcript(*WITH_A_PAUSE, model="house-7"))).summary
    assert (summary["cost_usd"], summary["unpriced_models"]) == (None, ["house-7"])


def test_the_command_reads_the_home_folder_and_can_gate_ci(tmp_path, write_trace):
    home = {"HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": ""}
    assert "give the path of your logs" in command("audit", **home).stderr
    (tmp_path / ".claude/projects/p").mkdir(parents=True)
    write_trace(transcript(*WITH_A_PAUSE), ".claude/projects/p/s.jsonl")
    passed, failed = (command("audit", "--fail-under", rate, **home) for rate in ("0.4", "60%"))
    assert (passed.returncode, failed.returncode) == (0, 1)
    assert all(part in passed.stdout for part in ("list prices", "expired", "Always hits"))


def test_a_saved_audit_has_its_tables_pictures_and_page(write_trace, tmp_path):
    name = "<script>alert(1)</script>"
    audit = kvsim.audit(write_trace(transcript(*WITH_A_PAUSE, session=name)), out=tmp_path / "out")
    saved = kvsim.load_audit(tmp_path / "out")
    assert saved.summary == audit.summary and saved.requests.equals(audit.requests)
    for picture in (kvsim.plot.miss_costs, kvsim.plot.savings, kvsim.plot.daily_cost):
        assert_legible(picture(saved))
    with opened(kvsim.report(tmp_path / "out")) as page:
        assert name in page.find_element("tag name", "body").text
    with pytest.raises(kvsim.InputError, match="--overwrite"):
        kvsim.audit(tmp_path / "trace.jsonl", out=tmp_path / "out")


def test_a_weka_trace_with_a_bad_size_names_it(write_trace):
    path = write_trace(
        [{"id": "a", "block_size": 64, "requests": [{"t": 0, "in": "x", "hash_ids": []}]}]
    )
    with pytest.raises(kvsim.InputError, match=r"requests\[0\]\.in: expected a whole number"):
        kvsim.audit(path)
