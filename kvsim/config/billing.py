"""Turns a config into a price list, and into what the readers of logs are told."""

import msgspec

from kvsim.config.schema import Config, PriceConfig
from kvsim.errors import InputError
from kvsim.pricing.price_list import PriceList
from kvsim.pricing.rates import Rates
from kvsim.traces.draft import Naming
from kvsim.traces.reader import Options


def price_list(config: Config) -> PriceList:
    pricing = config.pricing
    own: dict[str | None, Rates] = {model.name: _rates(model) for model in pricing.models}
    if pricing.input is None and any(
        getattr(pricing, key) is not None for key in Rates.__struct_fields__
    ):
        raise InputError("pricing.input is missing; your other prices need it beside them")
    if pricing.input is not None:
        own[None] = _rates(pricing)
    model = pricing.model or config.rules.model
    return PriceList(own, pricing.discount, config.platform.text, model)


def reader_options(config: Config, naming: Naming) -> Options:
    csv = msgspec.to_builtins(config.csv)
    csv["columns"] = {key: name for key, name in csv["columns"].items() if name}
    return Options(naming, config.platform.text, **csv)


def _rates(given: PriceConfig) -> Rates:
    assert given.input is not None
    usual = Rates.usual(given.input, 5 * given.input)
    values = {key: getattr(given, key) for key in usual.__struct_fields__}
    return msgspec.structs.replace(usual, **{k: v for k, v in values.items() if v is not None})
