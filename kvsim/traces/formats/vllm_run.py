"""A recorded vLLM run: its planned workload, what it measured, and the settings that it had."""

import os
import sys
from contextlib import suppress
from operator import attrgetter
from typing import Any

from msgspec import Struct

from kvsim.prefix.hashing import id_keys
from kvsim.request import Request
from kvsim.schema_errors import read_json
from kvsim.traces.draft import Draft, Reading
from kvsim.traces.reader import Keys, Time, Tokens, TraceReader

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


class Reader(TraceReader):
    row_type = Row

    @staticmethod
    def recognises(keys: Keys) -> bool:
        return "input_toks" in keys

    def draft(self, row: Row, line: int) -> Draft:
        size = self.options.naming.block_tokens or 16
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
        return Draft(request, keys, range(size, sys.maxsize, size))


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


def measurements_of(file: str) -> str | None:
    beside = os.path.join(os.path.dirname(file), MEASURED)
    return beside if os.path.basename(file) == WORKLOAD and os.path.isfile(beside) else None


def add_measurements(workload: Reading, measured: Reading, path: str) -> None:
    """Row i of a workload is row i of its measurements, which are in `path`."""
    workload.drafts = list(workload.drafts)
    planned, done = ([draft.request for draft in r.drafts] for r in (workload, measured))
    size = attrgetter("prompt_tokens", "output_tokens")
    if list(map(size, planned)) != list(map(size, done)):
        workload.notes.append(
            f"{path} has other requests than the workload, so it is not compared."
        )
        return
    for request, real in zip(planned, done, strict=True):
        request.measured_s = real.measured_s
