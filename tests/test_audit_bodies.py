"""Audits of logged request bodies."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from random import Random

import pytest

import kvsim
from tests.conftest import ROOT
from tests.logs import SONNET, exchange, iso, text, words

SYSTEM = words(3000)
TOOLS = [{"name": name, "input_schema": {"type": "object", "title": name}} for name in "ab"]


@pytest.fixture
def audit(write_trace):
    return lambda rows, **settings: kvsim.audit(write_trace(rows), **settings)


def reads(result):
    return list(result.requests["cache_read_tokens"])


def option(result, name):
    return next(o for o in result.summary["what_ifs"] if name in o["name"])


def test_recorded_exchanges_agree_except_those_in_the_docs(public_data):
    differing, checked = set(), 0
    for provider in ("anthropic", "openai"):
        for path in public_data(f"{provider}-requests").glob("*/*.jsonl"):
            for row in kvsim.audit(path).requests.itertuples():
                checked += 1
                recorded = (row.cache_read_tokens > 0, row.cache_write_tokens > 0)
                if recorded != (row.simulated_read_tokens > 0, row.simulated_write_tokens > 0):
                    differing.add((path.stem, row.line))
    listed = re.findall(r"`(\w+)` ([\d, ]+)", (ROOT / "docs/validation.md").read_text())
    assert differing == {
        (name, int(n)) for name, lines in listed for n in re.findall(r"\d+", lines)
    }
    assert checked == 156 + 57


def test_the_audits_replay_agrees_with_the_simulator(audit, tmp_path):
    for seed in range(20):
        random, rows, time_s, turns = Random(seed), [], 0, []
        for number in range(25):
            turns = turns[: random.choice([99, 99, 99, 2])]
            turns += [words(40, random.randrange(3)) for _ in range(random.choice([1, 3, 21]))]
            system = [text(words(1500, random.randrange(2)), random.choice([None, "1h"]))]
            rows.append(exchange(time_s, system, *turns[:-1], [text(turns[-1], "5m")]))
            time_s += random.choice([7, 50, 400, 4000]) + number / 8
        replayed = audit(rows).requests
        tiers = {"vram": {"capacity": "unlimited", "ttl": "never"}, "ssd": None}
        settings = {"workers": 1, "rules": "anthropic", "timing": "instant", "tiers": tiers}
        simulated = kvsim.run(settings, trace=tmp_path / "trace.jsonl").requests
        for counter in ("cache_read_tokens", "cache_write_tokens"):
            assert list(replayed[counter]) == list(simulated[counter]), seed


def test_18_parallel_calls_overflow_on_bedrock_unless_the_breakpoint_is_kept(audit):
    def log(kept):
        calls = [{"type": "tool_use", "id": f"c{n}", "name": "a", "input": {}} for n in range(18)]
        results = [
            {"type": "tool_result", "tool_use_id": f"c{n}", "content": "ok"} for n in range(18)
        ]
        results[-1]["cache_control"] = {"type": "ephemeral"}
        return [
            exchange(0, SYSTEM, [text("Do it", "5m")]),
            exchange(30, SYSTEM, [text("Do it", kept)], calls, results),
        ]

    overflowed = audit(log(None), platform="bedrock")
    assert reads(overflowed) == [0, 0] and overflowed.summary["misses"][0]["cause"] == "lookback"
    assert "last in the previous request" in option(overflowed, "breakpoints")["setting"]
    assert reads(audit(log(None))) == reads(audit(log("5m"), platform="bedrock")) == [0, 3001]


def siblings(second_parts):
    return [
        exchange(10 * n, [text(words(6076)), text(part, "5m")], "Go")
        for n, part in enumerate(second_parts)
    ]


def test_four_siblings_write_once_and_read_three_times(audit):
    assert reads(audit(siblings([words(5298, 1)] * 4))) == [0, 11_374, 11_374, 11_374]


def test_one_changed_word_is_named_with_the_breakpoint_that_saves_most(audit):
    result = audit(siblings([f"{word} {words(5297, 1)}" for word in ("red", "tan", "ash", "jet")]))
    assert reads(result) == [0] * 4
    assert (
        result.misses.query("cause == 'prefix_changed'")["detail"].iloc[0]
        == "system[1]: a new version of its text, from about token 6,076"
    )
    best = option(result, "breakpoints")
    assert best["setting"] == "Put cache_control on system[0], and nowhere else."
    assert best["saving_usd"] == pytest.approx((3 * 6076 * 3.45 + 4 * 5298 * 0.75) / 1e6)


@pytest.mark.parametrize(
    ("change", "detail"),
    [
        ({"system": f"Now: 2026-03-02 09:01. User u7. {SYSTEM}"}, "system[0]: a timestamp differs"),
        ({"system": f"Now: 2026-03-01 08:00. User 9f3c. {SYSTEM}"}, "system[0]: an id or number"),
        ({"system": f"Now: 2026-03-01 08:00.\nUser u7. {SYSTEM}\n"}, "system[0]: only whitespace"),
        ({"system": words(3000, 5)}, "system[0]: a new version"),
        ({"tools": TOOLS[::-1]}, "tools[0]: the tools are in another order"),
        ({"tools": TOOLS[:1]}, "a tool was added or removed"),
        (
            {"tools": [TOOLS[0], TOOLS[1] | {"input_schema": {"title": "b", "type": "object"}}]},
            "tools[1]: its JSON keys",
        ),
        ({"tool_choice": {"type": "any"}}, "tool_choice: this parameter"),
        ({"output_config": {"format": {"type": "json_schema"}}}, "output_format: this parameter"),
        ({"system": f"Now: March 3 9:01 pm. User u7. {SYSTEM}"}, "system[0]: a timestamp"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, "thinking: this parameter"),
    ],
)
def test_the_first_changed_block_and_its_change_are_named(audit, change, detail):
    body = {"system": f"Now: 2026-03-01 08:00. User u7. {SYSTEM}", "tools": TOOLS}
    rows = [exchange(t, None, [text(words(500, 2), "5m")]) for t in (0, 30)]
    for row, changes in zip(rows, (body, body | change), strict=True):
        row["request"] |= changes
    (miss,) = [m for m in audit(rows).summary["misses"] if m["cause"] == "prefix_changed"]
    assert detail in miss["detail"]


@pytest.mark.parametrize(
    ("system", "time_s", "second", "cause"),
    [
        ([text(SYSTEM, "5m")], 400, {}, "expired"),
        ([text(SYSTEM, "5m")], 1, {}, "in_flight"),
        ([text(SYSTEM, "5m")], 30, {"workspace": "other"}, "isolated"),
        ([text(SYSTEM, "5m")], 30, {"model": "claude-opus-4-1"}, "model_switch"),
        (
            [text(SYSTEM, "5m")],
            30,
            {"usage": {"input_tokens": 1, "cache_creation_input_tokens": 3000}},
            "unexplained",
        ),
        ([text(words(900), "5m")], 30, {}, "below_minimum"),
        ([text(SYSTEM)], 30, {}, "not_marked"),
    ],
)
def test_each_cause(audit, system, time_s, second, cause):
    rows = [exchange(0, system, "One?"), exchange(time_s, system, "Two?", row=second)]
    assert [miss["cause"] for miss in audit(rows).summary["misses"]] == [cause]


@pytest.mark.parametrize(
    ("ttls", "body", "fault"),
    [
        (["5m"] * 5, {}, "5 breakpoints"),
        (["5m"] * 4, {"cache_control": {"type": "ephemeral"}}, "5 breakpoints"),
        (["5m", "1h"], {}, "1h breakpoint follows"),
    ],
)
def test_what_the_api_would_refuse_is_flagged(audit, ttls, body, fault):
    rows = [
        exchange(0, SYSTEM, "Hi"),
        exchange(9, [text(SYSTEM, ttl) for ttl in ttls], "Hi", **body),
    ]
    summary = audit(rows).summary
    assert summary["requests"] == 1 and re.search(f":2: .*{fault}", summary["rejected"][0])


def test_deferred_tools_and_web_search_leave_the_tools_cached(audit):
    tool = {"name": "a", "description": SYSTEM, "cache_control": {"type": "ephemeral"}}
    others = [[], [{"name": "b", "defer_loading": True}], [{"type": "web_search_20250305"}]]
    rows = [exchange(9 * n, "Be brief", "Hi", tools=[*t, tool]) for n, t in enumerate(others)]
    assert [read > 3000 for read in reads(audit(rows))] == [False, True, True]


def test_only_bedrocks_older_models_refuse_automatic_caching(audit):
    rows = [
        exchange(0, SYSTEM, "Hi", model=f"anthropic.claude-{name}", cache_control={"ttl": "5m"})
        for name in ("opus-4-7", "opus-4-6-v1")
    ]
    (fault,) = audit(rows).summary["rejected"]
    assert ":2: Bedrock has no automatic caching" in fault


def test_workspaces_share_a_cache_where_the_model_is_bedrocks(audit):
    model = "us.anthropic.claude-sonnet-4-6"
    rows = [
        exchange(t, [text(SYSTEM, "5m")], "Hi", model=model, row={"workspace": t}) for t in (1, 9)
    ]
    assert reads(audit(rows)) == [0, 3000]


def test_a_gateways_usage_keeps_its_writes_for_an_hour(audit):
    usage = {"prompt_tokens": 3010, "cache_creation_input_tokens": 3000}
    usage["cache_creation"] = {"ephemeral_1h_input_tokens": 3000}
    summary = audit([exchange(0, [text(SYSTEM, "1h")], "Hi", row={"usage": usage})]).summary
    assert (summary["input_tokens"], summary["write_tokens_by_ttl"]["1h"]) == (10, 3000)


def test_keys_of_the_users_own_do_not_change_the_format(audit):
    tool = {"name": "a", "input_schema": dict.fromkeys(["input_length", "parentUuid"], 1)}
    row = {"sessionId": "s"} | exchange(0, SYSTEM, "Hi", tools=[tool])
    assert audit([row]).summary["formats"] == ["request bodies"]


def test_pings_stop_after_the_usual_gap_and_are_not_worth_a_twelfth(audit):
    def pings(gap_s):
        return option(
            audit([exchange(gap_s * n, [text(SYSTEM, "5m")], "Hi") for n in range(200)]), "pings"
        )

    assert pings(700)["setting"].endswith("stop after 2.")
    assert pings(270 * 11 + 100)["saving_usd"] > 0 > pings(270 * 12 + 100)["saving_usd"]


@pytest.mark.parametrize(("returning", "hour_wins"), [(64, False), (66, True)])
def test_an_hour_wins_once_rewrites_pass_39_5_percent_of_writes(audit, returning, hour_wins):
    rows = [exchange(n, [text(words(1100, n), "5m")], "Hi") for n in range(100)]
    rows += [row | {"timestamp": iso(900)} for row in rows[:returning]]
    assert (option(audit(rows), "all 1h")["saving_usd"] > 0) == hour_wins


def test_warming_before_a_fan_out_is_priced_with_its_own_request(audit):
    result = audit([exchange(0, [text(SYSTEM, "5m")], f"Part {n}") for n in range(5)])
    assert result.summary["recommendation"]["name"] == "warm before a fan-out"
    assert option(result, "warm")["saving_usd"] == pytest.approx(3000 * (4 * 3.75 - 5 * 0.3) / 1e6)


def chat(time_s, model, content):
    return {
        "timestamp": iso(time_s),
        "request": {"model": model, "messages": [{"role": "user", "content": content}]},
    }


@pytest.mark.parametrize(
    ("model", "platform", "late_read", "offered"),
    [
        ("gpt-4.1", "azure", 0, True),
        ("gpt-4.1", "auto", 2944, False),
        ("gpt-4o", "azure", 0, False),
        ("gpt-5.5", "azure", 2048, False),
    ],
)
def test_openai_retains_by_model_and_platform(audit, model, platform, late_read, offered):
    rows = [chat(t, model, f"{SYSTEM}{words(300, t)}") for t in (1, 60, 1200)]
    result = audit(rows, platform=platform)
    assert reads(result) == [0, late_read or 2944, late_read]
    assert ("prompt_cache_retention" in str(result.summary["recommendation"])) == offered


@pytest.mark.parametrize(
    ("model", "context", "stripped"),
    [("gpt-5.4", None, True), ("gpt-5.4", "all_turns", False), ("gpt-5.6", None, False)],
)
def test_a_user_turn_strips_older_models_reasoning(audit, model, context, stripped):
    items = [
        {"role": "user", "content": SYSTEM},
        {"type": "reasoning", "content": [], "encrypted_content": words(200)},
        {"type": "function_call_output", "output": words(2000, 1)},
        {"role": "user", "content": "Go on"},
    ]
    body = {"model": model, "reasoning": {"context": context}}
    rows = [{"timestamp": 9 * n, "request": body | {"input": items[:n]}} for n in (1, 3, 4)]
    assert (reads(audit(rows))[-1] < 3100) == stripped


def test_a_change_of_reasoning_effort_is_named(audit):
    rows = [chat(t, "gpt-5.4", SYSTEM) for t in (1, 60)]
    rows[1]["request"]["reasoning_effort"] = "high"
    assert audit(rows).summary["misses"][0]["detail"].startswith("reasoning_effort: this parameter")


def test_explicit_mode_keeps_the_marker_that_the_request_before_wrote(audit):
    turns = [{"role": ("user", "assistant")[n % 2], "content": words(1100, n)} for n in range(9)]
    rows = [
        {"timestamp": 9 * n, "request": {"model": "gpt-5.6-sol", "messages": turns[:n]}}
        for n in (1, 3, 5, 7, 9)
    ]
    assert "last in the previous request" in option(audit(rows), "explicit")["setting"]


def test_openais_users_are_not_told_to_remove_anthropics_markers(audit):
    result = audit([chat(t, "gpt-5.6-sol", words(2000, t)) for t in (1, 60)])
    assert "prompt_cache_options" in result.summary["recommendation"]["setting"]


def test_explicit_mode_marks_what_requests_share(audit):
    result = audit(
        [chat(t, "gpt-5.6-sol", [text(SYSTEM), text(words(900, t))]) for t in (1, 60, 99)]
    )
    assert (
        "prompt_cache_breakpoint on messages[0].content[0]."
        in option(result, "explicit")["setting"]
    )


def test_no_prompt_text_enters_a_result(audit, tmp_path):
    rows = [exchange(t, [text(f"SECRET {t} {SYSTEM}", "5m")], "SECRET") for t in (0, 9)]
    result = audit(rows, out=tmp_path / "out")
    result.to_csv(tmp_path / "out")
    kvsim.report(tmp_path / "out")
    assert not any(b"SECRET" in path.read_bytes() for path in (tmp_path / "out").iterdir())
    assert result.summary["basis"]["token_positions"] == "estimated"


def test_the_documented_logger_works_with_both_sdks(tmp_path, monkeypatch):
    import anthropic
    import openai

    class Api(BaseHTTPRequestHandler):
        def do_POST(self):
            model = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]
            usage = {
                "prompt_tokens": 3010,
                "completion_tokens": 5,
                "prompt_tokens_details": {"cached_tokens": 2944},
            }
            if model == SONNET:
                usage = {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 3000}
            reply = {"model": model, "usage": usage, "content": [{"type": "text", "text": "Hello"}]}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/logs.md").read_text(), re.S)[1], names)
    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        where = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "none"}
        messages = [{"role": "user", "content": SYSTEM}]
        create = names["logged"](anthropic.Anthropic(**where).messages.create)
        reply = create(model=SONNET, max_tokens=9, messages=messages)
        create(
            model=SONNET,
            max_tokens=9,
            messages=[*messages, {"role": "assistant", "content": reply.content}],
        )
        names["logged"](openai.OpenAI(**where).chat.completions.create)(
            model="gpt-4o", messages=messages
        )
        server.shutdown()
    result = kvsim.audit("requests.jsonl")
    assert reads(result) == [3000, 3000, 2944] and set(result.requests["prompt_tokens"]) == {3010}
