"""A JSON Schema of config files, for editors."""

from typing import Any

import msgspec

from kvsim import presets
from kvsim.config.loading import SHORTHANDS
from kvsim.config.schema import Config, Section, TierConfig
from kvsim.config.values import Bandwidth, Capacity, Devices, Duration, GpuName, ModelName, Name

_EXAMPLES = {
    Duration: ["30s", "5m", "1h"],
    Capacity: ["500GB", "460800 tokens"],
    Bandwidth: ["6GB/s"],
}


def config_schema() -> dict[str, Any]:
    config = _section(Config)
    properties = config["properties"]
    for name, key in SHORTHANDS.items():
        properties[name] = {"anyOf": [properties[name]["properties"][key], properties[name]]}
    tier = {"anyOf": [_section(TierConfig), {"type": ["string", "null"]}]}
    properties["tiers"] = {"type": "object", "additionalProperties": tier}
    properties["extends"] = {"type": "string"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **config}


def _section(section: type[Section]) -> dict[str, Any]:
    properties: dict[str, Any] = {}
    for field in msgspec.structs.fields(section):
        if isinstance(field.type, type) and issubclass(field.type, Section):
            properties[field.name] = _section(field.type)
        else:
            properties[field.name] = msgspec.json.schema(field.type, schema_hook=_value)
            if field.default is not msgspec.NODEFAULT:
                properties[field.name]["default"] = msgspec.to_builtins(field.default, enc_hook=str)
    return {
        "type": "object",
        "properties": properties,
        "patternProperties": {r"\.": {}},  # dotted keys are checked by kvsim alone
        "additionalProperties": False,
    }


def _value(kind: type) -> dict[str, Any]:
    if issubclass(kind, Name):
        return {"enum": list(kind.choices())}
    if kind in (ModelName, GpuName):
        names = list(presets.table("models" if kind is ModelName else "gpus"))
        return {"anyOf": [{"enum": names}, {"type": "string"}]}
    examples = next((texts for base, texts in _EXAMPLES.items() if issubclass(kind, base)), [])
    return {"type": ["string", "array" if kind is Devices else "number"], "examples": examples}
