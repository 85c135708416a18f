"""The calculator, the price list, and cost in a run."""

from types import SimpleNamespace

import numpy as np
import pytest

import kvsim
from kvsim.pricing import Rates, Usage
from kvsim.pricing.bill import Bill, rows_by
from kvsim.pricing.price_list import PriceList, Tariff
from tests.logs import transcript
from tests.rows import block, mooncake_row, row

LIST = PriceList({}, 0, "auto", None)


def test_writes_count_against_the_hit_rate():
    usage = Usage(read=4_241_579_174, written=196_596_243, input=1_293_019, output=2_517_666)
    assert (round(usage.hit_rate, 3), round(usage.reads_per_output_token)) == (0.955, 1685)


def test_a_read_costs_a_tenth():
    usage = Usage(read=200_000)
    assert Rates.usual(3).cost(usage.uncached()) == pytest.approx(0.60)
    assert Rates.usual(3).cost(usage) == pytest.approx(0.06)


def test_the_write_premium_is_part_of_the_bill():
    rates, read, rest, output = Rates.usual(15, 75), 175_500_000, 19_500_000, 1_120_000
    usages = [
        Usage(read + rest, output=output),
        Usage(rest, 0, 0, read, output),
        Usage(0, rest, 0, read, output),
    ]
    assert [round(rates.cost(usage)) for usage in usages] == [3009, 640, 713]


def test_an_hours_write_costs_twice_the_input_price():
    assert round(Rates.usual(5).cost(Usage(written_1h=344_139)), 2) == 3.44
    assert round(Rates.usual(5).cost(Usage(written=344_139)), 2) == 2.15


def test_break_even_points():
    rates = Rates.usual(3)
    assert round(rates.rewrite_share_for_1h(), 3) == 0.395
    assert rates.last_paying_ping() == 11
    assert rates.reads_to_pay_off() == (1, 2)


def test_list_prices_follow_the_date_and_the_prompts_length():
    short = Rates(5, 6.25, 10, 0.5, 25)
    rows = {("claude-opus-4-6", 20_500, None): [0, 1], ("claude-opus-4-6", 20_600, None): [2]}
    bill = Bill(rows, [200_000, 200_001, 900_000], LIST.tariff)
    assert list(bill.rates.input) == [5, 10, 5] and bill.groups[0] == (short, [0])


def test_platforms_gateways_and_discounts():
    def price(model, discount=0, platform="auto"):
        return PriceList({}, discount, platform, None).tariff(model, 20_500).rates[0].input

    assert price("anthropic/claude-sonnet-4.5") == 3
    assert price("us.anthropic.claude-sonnet-4-5-20250929-v1:0") == 3.3
    assert price("claude-sonnet-4-5", discount=0.5) == 1.5
    assert price("claude-opus-4@20250514") == 15
    assert LIST.tariff("house-model-7", None) is None


def test_a_tier_of_service_has_its_own_list_prices(write_trace):
    def cost_usd(**tier):
        lines = transcript((0, 20_000, 0), model="claude-opus-5-6")
        lines[1]["message"]["usage"] |= tier
        return kvsim.audit(write_trace(lines)).summary["cost_usd"]

    usual = cost_usd(service_tier="standard")
    assert cost_usd(service_tier="batch") == pytest.approx(usual / 2)
    assert cost_usd(service_tier="standard", speed="fast") == pytest.approx(2 * usual)


def test_a_run_prices_mixed_ttls_as_the_provider_does(run_rows):
    def ask(time_s, document):
        marked = [block("S", 2000, "1h"), block(document, 3000, "1h"), block("H", 1000, "5m")]
        return row(time_s, *marked, block(f"Q{time_s}", 50), output=0, model="claude-sonnet-4-6")

    rows = [ask(0, "D"), ask(60, "D"), ask(660, "D"), ask(720, "edited")]
    summary = run_rows(rows, rules="anthropic").summary
    assert summary["cost_usd"] == pytest.approx(0.03390 + 0.00195 + 0.00540 + 0.02250)
    assert summary["basis"]["dollars"] == "list prices"


def test_a_run_names_an_unknown_model_and_takes_your_price_for_it(run_rows):
    rows = [row(0, block("a", 1000), output=10, model="house-1.5")]
    summary = run_rows(rows).summary
    assert (summary["cost_usd"], summary["unpriced_models"]) == (None, ["house-1.5"])
    own = {"models": [{"name": "house-1.5", "input": 1, "output": 100}]}
    assert run_rows(rows, pricing=own).summary["cost_usd"] == pytest.approx(0.002)
    with pytest.raises(kvsim.InputError, match=r"pricing\.input is missing"):
        run_rows(rows, pricing={"read": 1})


def exactly(value):
    return pytest.approx(value, rel=1e-12)


def test_every_counter_has_its_own_rate():
    rates, usage = Rates(2, 3, 5, 0.5, 7), Usage(1000, 200, 30, 4, 50_000)
    assert (rates.input_cost(usage), rates.cost(usage)) == exactly((0.002752, 0.352752))
    assert list(usage.named().values()) == [1234, 4, 230, 1000, 50_000]
    assert Rates.usual(10) == Rates(10, 12.5, 20, 1, 0)
    assert (Usage().named(), Usage().hit_rate) == (dict.fromkeys(usage.named(), 0), 0)
    assert (Usage(read=1).hit_rate, Usage(read=1).reads_per_output_token) == (1, None)


def test_break_even_points_for_other_rates():
    assert Rates(7, 20, 30, 2, 0).reads_to_pay_off() == (3, 5)
    assert [Rates(9, written, 30, 3, 0).last_paying_ping() for written in (15, 16)] == [3, 4]


def test_a_miss_costs_what_was_paid_less_the_price_of_a_read():
    tariffs = {"a": Tariff((Rates(2, 3, 5, 0.5, 7),)), "b": None}
    rows = rows_by([("a", None, None)] * 3 + [("b", None, None)])
    bill = Bill(rows, [0] * 4, lambda model, day, service: tariffs[model])
    usage = Usage(*np.array([[1, 0, 0, 9], [0, 30, 0, 0], [0, 10, 0, 0], [8, 60, 5, 0], [0] * 4]))
    assert list(bill.miss_usd_per_token(usage) * 1e6) == exactly([1.5, 3, 0, 0])
    assert (list(bill.priced), bill.unpriced_models) == ([True] * 3 + [False], {"b"})


def test_a_list_without_a_price_for_some_counter_charges_it_as_input():
    assert LIST.tariff("gpt-5", None).rates == (Rates(1.25, 1.25, 1.25, 0.125, 10),)
    assert LIST.tariff("gpt-4", None).rates == (Rates(30, 30, 30, 30, 60),)


@pytest.mark.parametrize(
    ("own", "discount", "basis"),
    [
        ([], 0, "list prices"),
        ([None], 0.25, "your prices, less 25%"),
        (["a"], 0, "list prices and your own"),
    ],
)
def test_the_source_of_prices_is_stated(own, discount, basis):
    assert PriceList(dict.fromkeys(own, Rates.usual(1)), discount, "auto", None).basis == basis


@pytest.mark.parametrize(
    ("settings", "written_usd"),
    [({}, 6), ({"tiers.ssd.ttl": "5m"}, 3.75), ({"tiers.ssd": None}, 3.75), ({"rules": "vllm"}, 3)],
)
def test_a_write_is_billed_by_how_long_its_tiers_keep_it(run_rows, settings, written_usd):
    rows = [row(0, block("w", 640, True)), row(9, block("a", 1600, True), block("b", 5), output=7)]
    summary = run_rows(rows, settings, warmup=5, pricing={"discount": 0.25}).summary
    assert summary["cost_usd"] == exactly(0.75 * (1600 * written_usd + 5 * 3 + 7 * 15) / 1e6)
    assert summary["uncached_cost_usd"] == exactly(0.75 * (1605 * 3 + 7 * 15) / 1e6)
    assert "assumed $3" in summary["basis"]["dollars"]


def test_each_request_after_the_warm_up_has_its_own_models_price(run_rows):
    rows = [row(n, block(n, 100), output=0, model=m) for n, m in enumerate(["a", "a", "b", None])]
    own = {"models": [{"name": "a", "input": 1}, {"name": "b", "input": 10}]}
    assert run_rows(rows, pricing=own, warmup=1).summary["cost_usd"] == exactly(14e-4)
    summary = run_rows(rows, pricing=own | {"model": "c"}, warmup=1).summary
    assert (summary["cost_usd"], summary["unpriced_models"]) == (exactly(11e-4), ["c"])


FLEET = {
    "workers": 3,
    "gpus_per_worker": 2,
    "gpu_hourly_usd": 5,
    "timing": "instant",
    "tiers.host": {"capacity": "1024 tokens", "usd_per_gb_month": 730},
    "tiers.ssd": {"capacity": "2048 tokens", "usd_per_gb_month": 73, "shared_by": 2},
    "engine.write_policy": "write_through",
}
SPARSE = [row(7200 * n, block(n, 1024, True), output=6) for n in range(3)]


def test_rent_is_for_every_gpu_and_device_and_for_idle_time_too(run_rows):
    summary, size_gb = run_rows(SPARSE, FLEET).summary, 1024 * 131_072 / 1e9
    hourly_usd = 3 * 2 * 5 + 3 * size_gb + 2 * 2 * size_gb / 10
    assert summary["hardware_usd_per_hour"] == exactly(hourly_usd)
    assert summary["hardware_usd_per_million_tokens"] == exactly(hourly_usd * 4 / 3090 * 1e6)
    assert run_rows(SPARSE[:1], FLEET).summary["hardware_usd_per_million_tokens"] is None
    empty = [mooncake_row(time_s, [], output=0) for time_s in (0, 9)]
    assert run_rows(empty, FLEET).summary["hardware_usd_per_million_tokens"] is None
    endless = {"tiers.ssd.capacity": "unlimited"}
    assert run_rows(SPARSE, FLEET, endless).summary["hardware_usd_per_hour"] is None
    free = run_rows(SPARSE, FLEET, endless, {"tiers.ssd.usd_per_gb_month": 0}).summary
    assert free["hardware_usd_per_hour"] == exactly(30 + 3 * size_gb)


@pytest.mark.parametrize(("endurance", "notes"), [(4.4, 1), (4.5, 0)])
def test_wear_is_writes_a_day_over_capacity(run_rows, endurance, notes):
    summary = run_rows(SPARSE, FLEET, {"tiers.ssd.endurance": endurance}).summary
    _, host, ssd = summary["tiers"].values()
    assert (host["drive_writes_per_day"], ssd["drive_writes_per_day"]) == (6, 4.5)
    assert ssd["written_bytes_per_day"] == 6 * 3 * 1024 * 131_072
    assert sum("ssd device is written 1.21 GB a day" in note for note in summary["notes"]) == notes


def test_an_hours_write_costs_claude_twice_the_input_where_the_list_does_not_say(monkeypatch):
    listed = SimpleNamespace(
        get_prices=lambda *_: SimpleNamespace(input_mtok=3, cache_write_mtok=4)
    )
    monkeypatch.setattr("kvsim.pricing.price_list._look_up", lambda *_: listed)
    assert LIST.tariff("claude-unlisted", None).rates == (Rates(3, 4, 6, 3, 0),)
    assert LIST.tariff("other-unlisted", None).rates == (Rates(3, 4, 4, 3, 0),)
