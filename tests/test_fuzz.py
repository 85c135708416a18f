"""Whatever a parser is given, it gives the right result or an InputError."""

import os
from contextlib import suppress
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kvsim
from kvsim import units
from kvsim.config.loading import as_builtins, load_config, parse_overrides
from tests.kv import get, open_store, put

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)

WORDS = "0 1 9 1.5 - e 1e99 1e-99 nan inf ٣ ² , _ . % null true never auto s h GB GB/s tokens"
YAML = ": ' [ ] { } *a !!int !!bool"
PIECES = [*WORDS.split(), *YAML.split(), " ", ": ", "\n", "\0", "\udcff", "9" * 400]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
VALUES = st.recursive(
    TEXTS | st.none() | st.booleans() | st.floats() | st.integers(),
    lambda values: st.lists(values, max_size=2) | st.dictionaries(TEXTS, values, max_size=2),
    max_leaves=3,
)
RANGES = st.dictionaries(st.sampled_from(["step", "factor", "points"]), VALUES, max_size=1)


def dotted(data, prefix=""):
    for key, value in data.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from dotted(value, f"{prefix}{key}.")


KEYS = st.sampled_from([*dotted(as_builtins(load_config(None))), "extends", "tiers.host.capacity"])


def refused_or_repeatable(load):
    with suppress(kvsim.InputError):
        data = as_builtins(load())
        try:
            assert as_builtins(load_config(data)) == data
        except kvsim.InputError as error:
            pytest.fail(f"a config that was accepted cannot be run again: {error}")


@seeded
@given(TEXTS, st.sampled_from([units.parse_seconds, units.parse_bytes, units.parse_bytes_per_s]))
def test_a_quantity_is_refused_or_in_range(text, parse):
    with suppress(ValueError):
        assert 0 <= parse(text) < inf or text.strip() in ("inf", "never")


@seeded
@given(KEYS, TEXTS)
def test_any_override(key, text):
    refused_or_repeatable(lambda: load_config(None, *parse_overrides([f"{key}={text}"])))


@seeded
@given(KEYS, VALUES)
def test_any_keyword(key, value):
    refused_or_repeatable(lambda: load_config({key: value}))


@seeded
@given(st.lists(st.tuples(KEYS, TEXTS), max_size=2))
def test_any_file(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "fuzz.yaml"
    path.write_bytes(os.fsencode("".join(f"{key}: {text}\n" for key, text in lines)))
    refused_or_repeatable(lambda: load_config(path))


@seeded
@given(VALUES | RANGES.map(lambda way: {"from": 1, "to": 4} | way))
def test_any_axis(axis):
    with suppress(kvsim.InputError):
        points = kvsim.list_points({"trace.sessions": 1}, sweep={"workers": axis})
        assert all(float(point["workers"]) >= 1 for point in points)


PLACES = st.integers(0, 9)
HARMS = st.tuples(
    st.sampled_from([("index", 72), ("slab", 4096)]),
    st.sampled_from(["cut", "copy", "write"]),
    PLACES,
    PLACES,
    st.binary(max_size=80),
)


@settings(seeded, max_examples=60)
@given(st.lists(HARMS, max_size=3))
def test_damaged_spill_files_give_right_tensors_or_none_and_mend(tmp_path_factory, harms):
    folder, prompts = tmp_path_factory.mktemp("spill"), [[0] * 8 + [n] * 12 for n in (1, 2)]
    with open_store(folder) as store:
        for ids in prompts:
            put(store, ids)
    for (kind, size), how, source, target, noise in harms:
        with next(folder.rglob(f"*.kv{kind}")).open("r+b", buffering=0) as file:
            if how == "cut":
                file.truncate(target * size + len(noise))
            elif how == "copy":
                os.pwrite(
                    file.fileno(), os.pread(file.fileno(), size, source * size), target * size
                )
            else:
                os.pwrite(file.fileno(), noise, target * size + source)
    with open_store(folder) as store:
        for ids in prompts:
            get(store, ids)  # which checks every bit
            put(store, ids)
    with open_store(folder) as store:
        assert [get(store, ids)[0] for ids in prompts] == [20, 20]
