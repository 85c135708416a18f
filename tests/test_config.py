from math import inf

import pytest

import kvsim
from kvsim import units
from kvsim.config.loading import as_builtins, load_config, parse_overrides
from tests.conftest import ROOT
from tests.rows import mooncake_row

SMALL = {"trace.sessions": 3}


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.parse_seconds, "5m", 300),
        (units.parse_seconds, "1.5 Hours", 5400),
        (units.parse_seconds, 90, 90),
        (units.parse_seconds, "250ms", 0.25),
        (units.parse_seconds, "never", inf),
        (units.parse_bytes, "56GiB", 56 * 2**30),
        (units.parse_bytes, "2 tb", 2e12),
        (units.parse_bytes, "1e9B", 1e9),
        (units.parse_tokens, "460,800 tokens", 460_800),
        (units.parse_tokens, "2M tokens", 2e6),
        (lambda text: units.parse_capacity_pages(text, 16, 1), "8.2M tokens", 512_500),
        (units.parse_bytes_per_s, "6GB/s", 6e9),
        (units.parse_bytes_per_s, "100Gbit/s", 12.5e9),
    ],
)
def test_quantities_are_read_with_their_units(parse, text, value):
    assert parse(text) == value


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("worker=2", "unknown key 'worker'; did you mean 'workers'"),
        ("tiers.ssd.capacty=1TB", "'tiers.ssd.capacty'; did you mean 'capacity'"),
        ("tiers.sdd.capacity=1TB", "did you mean 'ssd'"),
        ("rules.look_back=5", "did you mean 'lookback'"),
        ("page_tokens=5", "did you mean 'engine.page_tokens'"),
        ("router=stiky", "did you mean 'sticky'"),
        ("gpu=4090", "did you mean 'rtx4090'"),
        ("trace=caht", "did you mean 'chat'"),
        ("workers=0", "workers: expected a whole number >= 1"),
        ("workers=many", "workers: expected a whole number"),
        ("workers", "KEY=VALUE"),
        ("tiers.ssd.capacity=500", "tiers.ssd.capacity: cannot read '500'; write a size"),
        ("tiers.ssd.capacity=1,500GB", "comma"),
        ("tiers.ssd.capacity=auto", "only vram"),
        ("tiers.ssd.ttl=-5m", "tiers.ssd.ttl: cannot read"),
        ("tiers.ssd.read_bandwidth=6GB", "write a bandwidth"),
        ("tiers.ssd.read_bandwidth=10Gb/s", "bits or bytes"),
        ("tiers.ssd.read_bandwidth=0GB/s", "more than zero"),
        ("tiers.host.ttl=1h", "tiers.host.capacity is missing"),
        ("tiers.vram=null", "cannot be removed"),
        ("tiers.vram.shared_by=2", "its own VRAM"),
        ("model=llama-3.1-70b", "gpus_per_worker=2"),
        ("gpus_per_worker=3", "cannot be split 3 ways"),
        ("warmup=9d", "leaves out every request"),
        ("engine={max_sequences: 2", "not YAML"),
        ("tiers.ssd.ttl=1 5m", "cannot read"),
        ("tiers.ssd.ttl=1e99", "too large"),
        ("tiers.ssd.capacity=1e17 tokens", "write unlimited"),
        ("router=[sticky, random]", "several go in a sweep"),
        ("rules.model=\udcff", "not UTF-8"),
    ],
)
def test_a_bad_setting_names_its_key_and_the_fix(setting, message):
    with pytest.raises(kvsim.InputError, match=message):
        kvsim.run(SMALL, *parse_overrides([setting]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("workers: 2\ntiers:\n  ssd:\n    ttl: 1 fortnight\n", "c.yaml:4: tiers.ssd.ttl"),
        ("workers: 2\n\nruter: sticky\n", "c.yaml:3: unknown key 'ruter'"),
        ("workers: 2\nworkers: 4\n", "c.yaml:2: .*duplicate key"),
        ("tiers:\n\tssd: null\n", "c.yaml:2: not YAML"),
        ("- workers\n", "c.yaml:1: write one setting a line"),
        ("workers: !!bool x\n", "c.yaml:1: not YAML"),
        ("seed: 1\nworkers:\xa02\ngpu: h100\n", "non-breaking spaces"),
        ("seed: 1\nextends: gone.yaml\n", "c.yaml:2: extends: no file"),
    ],
)
def test_a_fault_in_a_file_names_its_line(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(kvsim.InputError, match=message):
        kvsim.run(tmp_path / "c.yaml")


def test_an_override_changes_one_value_and_leaves_its_neighbours():
    base = {"rules": "anthropic", "tiers": {"ssd": {"capacity": "1TB"}}}
    config = load_config(base, *parse_overrides(["rules.lookback=5", "tiers.ssd={ttl: 2h}"]))
    assert (config.rules.name.text, config.rules.lookback) == ("anthropic", 5)
    assert (config.tiers["ssd"].capacity.pages(1, 1), config.tiers["ssd"].ttl.seconds) == (
        1e12,
        7200,
    )


def test_names_may_differ_in_case_and_punctuation():
    config = load_config({"router": "Round-Robin", "gpu": "RTX 4090", "rules": "two_tier"})
    names = [config.router.name.text, config.gpu.text, config.rules.name.text]
    assert names == ["round_robin", "rtx4090", "two-tier"]


def test_a_trace_is_found_beside_its_config(tmp_path, write_trace):
    write_trace([mooncake_row(0, [1])])
    (tmp_path / "c.yaml").write_text("\ufefftrace: trace.jsonl\r\n", encoding="utf-8")
    assert kvsim.run(tmp_path / "c.yaml").summary["requests"] == 1


def test_the_config_in_a_result_repeats_the_run():
    first = kvsim.run(SMALL, tiers={"ssd": None, "host": {"capacity": "9GB"}}, router="random")
    assert kvsim.run(first.summary["config"]).to_json() == first.to_json()


def test_the_annotated_file_shows_the_real_defaults():
    assert as_builtins(load_config(ROOT / "configs" / "defaults.yaml")) == as_builtins(
        load_config(None)
    )


@pytest.mark.parametrize("gpu", ["h100", "h200", "a100", "rtx4090"])
@pytest.mark.parametrize(("model", "gpus"), [("llama-3.1-8b", 1), ("llama-3.1-70b", 8)])
def test_every_pair_of_presets_runs(run_rows, gpu, model, gpus):
    result = run_rows([mooncake_row(0, [1], output=9)], gpu=gpu, model=model, gpus_per_worker=gpus)
    assert 0.003 < result.summary["tpot_s"]["mean"] < 0.05


PAST_A_LIMIT = {
    "aliases": "sweep:\n workers:\n - &v0 [1]\n"
    + "".join(f" - &v{n + 1} [{', '.join([f'*v{n}'] * 9)}]\n" for n in range(12)),
    "aliases of long text": f"model: [&text {'a' * 10_000}{', *text' * 200}]",
    "a loop": "sweep: &loop {x: *loop}",
    "nesting": "workers: " + "[" * 21 + "]" * 21,
    "length": "#" * 1_000_001,
}


@pytest.mark.parametrize("kind", PAST_A_LIMIT)
def test_a_config_past_a_limit_is_refused(tmp_path, kind):
    (tmp_path / "c.yaml").write_text(PAST_A_LIMIT[kind])
    with pytest.raises(kvsim.InputError, match="over 1,000,000 characters"):
        kvsim.run(tmp_path / "c.yaml")
