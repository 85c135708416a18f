"""The calculator, the price list, and cost in a run."""

import pytest

import kvsim
from kvsim.pricing import Rates, Usage
from kvsim.pricing.bill import Bill
from kvsim.pricing.price_list import PriceList
from tests.logs import transcript
from tests.rows import block, row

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
