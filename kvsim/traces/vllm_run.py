"""A recorded vLLM run: its planned workload, what it measured, and the settings that it had."""

import os
import sys
from contextlib import suppress
from typing import Any

from msgspec import Struct
from msgspec.json import Decoder

from kvsim.prefix.hashing import id_keys
from kvsim.request import Request
from kvsim.schema_errors import read_json
from kvsim.traces.draft import Draft, Naming
from kvsim.traces.limits import Time, Tokens

WORKLOAD, MEASURED = "workload.jsonl", "requests.jsonl"
# By section of meta.json: vLLM's name for a setting, and kvsim's.
_SETTINGS = {
    "engine_kwargs": {
        "model": "model",
        "tensor_parallel_size": "gpus_per_worker",
        "data_parallel_size": "workers",
        "max_num_seqs": "engine.max_sequences",
        "max_num_batched_tokens": "engine.max_batch_tokens",
    },
    "kv_cache": {"block_size": "engine.page_tokens", "num_kv_tokens": "tiers.vram.capacity"},
}


class Row(Struct, gc=False):
    input_toks: Tokens
    output_toks: Tokens
    # Of a workload.
    arrival_time_ns: Time | None = None
    hash_ids: list[int | str] = []
    # Of a measurement, on a monotonic clock.
    request_id: str = ""
    queued_ts: Time | None = None
    first_token_ts: Time | None = None
    last_token_ts: Time | None = None


class VllmReader:
    row_type = Row

    def __init__(self, naming: Naming) -> None:
        self.notes: list[str] = []
        self._decode = Decoder(Row, strict=False).decode
        self._block_tokens = size = naming.block_tokens or 16
        self._ends = range(size, sys.maxsize, size)

    def read(self, text: str, line: int) -> Draft:
        row, size = self._decode(text), self._block_tokens
        arrival_s = row.queued_ts if row.arrival_time_ns is None else row.arrival_time_ns / 1e9
        if arrival_s is None:
            raise ValueError("a row needs arrival_time_ns or queued_ts")
        keys = id_keys(row.hash_ids[: row.input_toks // size])
        request = Request(line, arrival_s, row.input_toks, row.output_toks, len(keys) * size, size)
        if row.queued_ts is not None and row.first_token_ts and row.last_token_ts:
            if not row.queued_ts <= row.first_token_ts <= row.last_token_ts:
                raise ValueError(
                    "queued_ts, first_token_ts and last_token_ts must be in that order"
                )
            request.measured_s = (
                row.first_token_ts - row.queued_ts,
                row.last_token_ts - row.queued_ts,
            )
        return Draft(request, keys, self._ends)


def run_file(source: str) -> str | None:
    """The file to replay, if `source` is a vLLM run's folder or one of its files."""
    path = os.path.expanduser(source)
    for file in (os.path.join(path, WORKLOAD), os.path.join(path, MEASURED), path):
        with suppress(OSError):
            if os.path.isfile(file):
                with open(file, "rb") as opened:
                    if b'"input_toks"' in opened.readline(1 << 20):
                        return file
    return None


def run_settings(file: str) -> dict[str, Any]:
    """One vLLM server with nothing below its VRAM, and whatever the meta.json beside it says."""
    settings: dict[str, Any] = {
        "workers": 1,
        "rules": "vllm",
        "tiers.vram.ttl": "never",
        "tiers.ssd": None,
    }
    path = os.path.join(os.path.dirname(file), "meta.json")
    meta = read_json(path, dict, "correct or remove it") if os.path.exists(path) else {}
    for section, names in _SETTINGS.items():
        given = meta.get(section) if isinstance(meta.get(section), dict) else {}
        for name, key in names.items():
            if value := given.get(name):  # type: ignore[union-attr]
                settings[key] = f"{value} tokens" if name == "num_kv_tokens" else value
    return settings


def add_measurements(planned: list[Draft], measured: list[Draft]) -> bool:
    """Row i of a workload is row i of its measurements. Say whether they are of one run."""
    sizes = [
        [(d.request.prompt_tokens, d.request.output_tokens) for d in ds]
        for ds in (planned, measured)
    ]
    if sizes[0] == sizes[1]:
        for plan, done in zip(planned, measured, strict=True):
            plan.request.measured_s = done.request.measured_s
    return sizes[0] == sizes[1]
