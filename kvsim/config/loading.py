"""Builds a `Config` from a file and overrides, and says where a bad setting was given."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

import msgspec

from kvsim.config.schema import Config, TierConfig
from kvsim.config.tiers import complete_tiers
from kvsim.config.values import Devices, Value
from kvsim.config.yaml_files import parse_yaml, read_mapping
from kvsim.errors import InputError
from kvsim.schema_errors import explain
from kvsim.traces.formats.vllm_run import run_file, run_settings
from kvsim.traces.workloads import GENERATED

type Source = str | os.PathLike[str] | Mapping[str, Any] | Config | None
type Setting = tuple[tuple[str, ...], Any, str]
"""A key's parts, its value, and the start of any message about it.

A checked setting holds its `Value`, so a file that it names is read once for any number of configs.
"""


# `rules: vllm` is short for `rules: {name: vllm}`.
SHORTHANDS = {"trace": "source", "router": "name", "rules": "name", "eviction": "name"}
_DEEPEST_KEY = 3
# A file that one of these names is looked for beside the config.
_FILE_KEYS = ("source", "model", "gpu", "calibration", "extends", "name")
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")


def load_config(source: Source, *overrides: Mapping[str, Any]) -> Config:
    """Keys may be nested or dotted. Later settings win, and leave their neighbours alone."""
    return build_config(read_settings(source, *overrides))


def read_settings(source: Source, *overrides: Mapping[str, Any]) -> list[Setting]:
    """Every setting in order, each checked alone. Those under `sweep` are left as given."""
    if isinstance(source, str | os.PathLike):
        settings = _read_file(os.fspath(source), (), "")
    elif isinstance(source, Config):
        settings = checked_settings(as_builtins(source))
    else:
        settings = checked_settings({} if source is None else source)
    return settings + [setting for override in overrides for setting in checked_settings(override)]


def checked_settings(data: Mapping[str, Any], place: str = "") -> list[Setting]:
    """The settings in a mapping that was given at `place`."""
    if not isinstance(data, Mapping):
        raise InputError(f"give settings as a mapping, or first as a YAML path; not {data!r:.60}")
    return _resolve(((keys, value, place) for keys, value, _ in _flatten(data)), ())


def build_config(settings: list[Setting]) -> Config:
    merged = _merge(settings)
    if implied := implied_settings(merged):
        merged = _merge(
            [*checked_settings(implied, "as the run or calibration has it, "), *settings]
        )
    config = _convert(merged, Config)
    config.tiers = complete_tiers(config.tiers, config.page_bytes())
    return config


def parse_overrides(assignments: Iterable[str]) -> Iterator[dict[str, Any]]:
    """Read `KEY=VALUE` texts. A value in braces or quotes is YAML; others take their key's type."""
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not key or not text:
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as tiers.ssd.ttl=30m")
        if text.startswith(("{", "[", "'", '"')):
            yield {key: parse_yaml(text, lambda _, key=key: f"--set {key}")}  # type: ignore[misc]
        else:
            yield {key: None if text in ("null", "~") else text}


def as_builtins(config: Config) -> dict[str, Any]:
    """The config as plain data that `load_config` reads back."""
    data: dict[str, Any] = msgspec.to_builtins(config, enc_hook=str)
    del data["sweep"]
    return data


def _merge(settings: Iterable[Setting]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for keys, value, _ in settings:
        if keys[0] != "sweep":
            _assign(merged, keys, value)
    return merged


def _read_file(path: str, readers: tuple[str, ...], place: str) -> list[Setting]:
    """`readers` are the files that extend this one, the last of them at `place`."""
    path = os.path.expanduser(path)
    if os.path.realpath(path) in readers:
        raise InputError(f"{path}: this file extends itself; remove an `extends`")
    if place and not os.path.exists(path):
        raise InputError(f"{place}extends: no file {path!r}; give the path of one YAML file")
    return _resolve(_flatten(read_mapping(path), path), (*readers, os.path.realpath(path)))


def _resolve(settings: Iterable[Setting], readers: tuple[str, ...]) -> list[Setting]:
    """Find the files that settings name, check the settings, and put those of a base file first."""
    base, own = [], []
    for keys, value, place in settings:
        if keys[0] == "sweep":
            own.append((keys, value, place))
            continue
        _, value = _plain([keys, value], place + ".".join(keys))  # keys must be text too
        if _is_option(keys):
            own.append((keys, _typed(value), place))
            continue
        if keys[-1] in _FILE_KEYS and isinstance(value, str):
            beside = os.path.join(os.path.dirname(place.rpartition(":")[0]), value)
            exists = os.path.exists(beside.partition(".py:")[0] + ".py" * (".py:" in beside))
            is_name = value in GENERATED or (keys[-1] == "name" and ":" not in value)
            value = beside if exists and not is_name else value
        if keys == ("extends",):
            base += _read_file(str(value), readers, place)
        else:
            own.append((keys, _check(keys, value, place), place))
    return base + own


def _flatten(
    data: Mapping[str, Any], path: str = "", parents: tuple[str, ...] = ()
) -> Iterator[Setting]:
    # The YAML reader keeps the position of each key that is not merged in from elsewhere.
    positions = getattr(getattr(data, "lc", None), "data", None) or {}
    for key, value in data.items():
        keys = (*parents, *str(key).split("."))
        line = f":{positions[key][0] + 1}" if key in positions else ""
        place = f"{path}{line}: " if path else ""
        if keys[0] == "sweep":
            nests = isinstance(value, Mapping) and value and not value.keys() & {"from", "to"}
            if nests and len(keys) <= _DEEPEST_KEY:
                yield from _flatten(value, path, keys)
            else:
                yield keys, value, place
            continue
        if isinstance(value, Mapping) and value and (len(keys) < _DEEPEST_KEY or _is_option(keys)):
            yield from _flatten(value, path, keys)
            continue
        if len(keys) == 1 and keys[0] in SHORTHANDS and not isinstance(value, Mapping):
            keys += (SHORTHANDS[keys[0]],)
        elif len(keys) == 2 and keys[0] == "tiers" and _names_a_file(value):
            keys += ("calibration",)
        yield keys, value, place


def _names_a_file(value: Any) -> bool:
    """`tiers.ssd: box.json` is short for `tiers.ssd.calibration: box.json`."""
    return isinstance(value, os.PathLike) or (isinstance(value, str) and not value[:1].isdigit())


def _plain(value: Any, name: str) -> Any:
    """YAML and numpy have number types of their own. As text, every number reads alike."""
    if isinstance(value, Mapping):
        return {_plain(str(key), name): _plain(part, name) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(part, name) for part in value]
    if value is None:
        return None
    text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if _NOT_TEXT.search(text):
        raise InputError(f"{name}: {text!r} has a NUL or bytes that are not UTF-8; remove them")
    return text


def _is_option(keys: tuple[str, ...]) -> bool:
    return keys[0] in ("router", "eviction") and keys[1:2] == ("options",) and len(keys) > 2


def _typed(value: Any) -> Any:
    """An option has no schema, so text that reads as a number or a truth value is one."""
    if isinstance(value, dict):
        return {key: _typed(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    with suppress(msgspec.DecodeError):
        return value and msgspec.json.decode(value.lower(), type=bool | int | float)
    return value


def _check(keys: tuple[str, ...], value: Any, place: str) -> Any:
    """Validate one setting alone, while it is still known where it came from, and return it."""
    schema: Any = Config
    prefix = ""
    if keys[0] == "tiers" and len(keys) > 1:
        if not re.fullmatch(r"[\w-]+", keys[1]):
            raise InputError(f"{place}tier name {keys[1]!r}: use letters, digits, - and _")
        schema, prefix, keys = TierConfig | None, f"tiers.{keys[1]}", keys[2:]
    nested = value
    for key in reversed(keys):
        nested = {key: nested}
    try:
        checked = reduce(getattr, keys, _convert(nested, schema))
    except msgspec.ValidationError as error:
        raise InputError(place + explain(error, schema, prefix)) from None
    return checked if isinstance(checked, Value) else value


def _assign(data: dict[str, Any], keys: tuple[str, ...], value: Any) -> None:
    for key in keys[:-1]:
        if not isinstance(data.get(key), dict):
            data[key] = {}
        data = data[key]
    # An empty section changes nothing.
    data[keys[-1]] = (data.get(keys[-1]) or {}) if isinstance(value, Mapping) else value


def _convert[T](data: Any, schema: type[T]) -> T:
    return msgspec.convert(data, schema, strict=False, dec_hook=_make_value)


def _make_value(kind: type[Value], given: Any) -> Value:
    if isinstance(given, kind):
        return given
    if isinstance(given, dict) or (isinstance(given, list) and kind is not Devices):
        raise ValueError("expected one value; several go in a sweep")
    return kind(given)


def implied_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` is the user's settings, checked and merged."""
    settings: dict[str, Any] = {}
    if "gpu" in given and (calibration := given["gpu"].calibration):
        settings |= calibration.settings
    if file := run_file((given.get("trace") or {}).get("source", "")):
        try:
            settings |= run_settings(file)
        except ValueError as error:
            raise InputError(str(error)) from None
    return {key: value for key, value in settings.items() if key not in given}
