"""One live replay: take the memory and the files, replay, and give them back."""

from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from msgspec import Struct

from kvsim.errors import InputError
from kvsim.hardware.models import Model
from kvsim.live.findings import findings
from kvsim.live.mover import LiveMover
from kvsim.live.sizing import Room, check_room, rehearse
from kvsim.live.sources import Noise, Source
from kvsim.request_table import RequestTable
from kvsim.sim.replay import Progress, Replay
from kvsim.sim.setup import Setup
from kvsim.store import devices
from kvsim.store.layout import DTYPES, Layout, plain_layout
from kvsim.store.pool import Pool
from kvsim.store.shelf import Page, Shelf
from kvsim.store.slab import Slab
from kvsim.store.spill_files import remove_leftovers, scratch_slab
lazy from kvsim.live.model import ModelKV
lazy from kvsim.store.hf import layout_of, load_model


class LiveSpec(Struct, frozen=True):
    model: Model
    runs_model: bool  # whether the KV is the model's own, and not noise
    devices: Sequence[str]  # workers take them in turn; none means every GPU, or else the CPU


def replay_live(
    setup: Setup, requests: RequestTable, spec: LiveSpec, progress: Progress | None
) -> tuple[Replay, dict[str, Any]]:
    """The finished replay, and what was measured."""
    _check_set_up(setup, spec)
    gpus = list(map(devices.choose_device, spec.devices))[: setup.workers]
    gpus = gpus or devices.usable_devices(setup.workers)
    rooms = rehearse(setup, requests, gpus)
    for room in rooms:
        if isinstance(room.place, Path):
            remove_leftovers(room.place)
    # A model needs its weights, and room for a prompt's KV as it is copied and extended.
    prompt_pages = max(request.peak_tokens for request in requests) // setup.page_tokens
    model_bytes = spec.model.weight_bytes + 3 * prompt_pages * setup.page_bytes
    check_room(rooms, setup.page_bytes, Counter(dict.fromkeys(gpus * spec.runs_model, model_bytes)))
    with ExitStack() as files:
        pools, sources = _fill_workers(setup, spec, rooms[: setup.workers])
        media: list[Pool | Slab] = [*pools]
        for room in rooms[setup.workers :]:
            if isinstance(room.place, Path):
                media.append(files.enter_context(scratch_slab(room.place, room.slots, pools[0])))
            else:
                media.append(Pool(pools[0].layout, room.slots, room.place, gpus[0]))
        shelves = {r.key: Shelf(m, setup.page_tokens) for r, m in zip(rooms, media, strict=True)}
        mover = LiveMover(setup, shelves, sources)
        replay = Replay(setup, requests, progress, batch_size=1, mover=mover)
        replay.run()
    return replay, findings(setup, mover, rooms, media)


def _check_set_up(setup: Setup, spec: LiveSpec) -> None:
    for upper, lower in pairwise(setup.tiers[1:]):
        if not upper.in_memory and not lower.in_memory:
            raise InputError(
                f"tensors: a live replay cannot spill from files ({upper.name}) to files "
                f"({lower.name}); remove one, or call a tier in memory `host`"
            )
    model = spec.model
    whole_page_bytes = setup.page_tokens * model.kv_bytes_per_token(1)
    if spec.runs_model and setup.tiers[0].page_bytes > whole_page_bytes:
        raise InputError("gpus_per_worker: the real model runs on one device; set this to 1")
    if spec.runs_model and model.kv_dtype not in (None, model.dtype):
        raise InputError(f"kv_dtype: {model.name} computes KV in {model.dtype}; leave this out")


def _fill_workers(
    setup: Setup, spec: LiveSpec, rooms: Sequence[Room]
) -> tuple[list[Pool], list[Source]]:
    """Each worker's VRAM, and what writes to it."""
    places = [torch.device(room.place) for room in rooms]  # type: ignore[arg-type]

    def pools(layout: Layout) -> list[Pool]:
        return [Pool(layout, r.slots, d, d) for r, d in zip(rooms, places, strict=True)]

    if not spec.runs_model:
        made = pools(plain_layout(setup.page_bytes, setup.page_tokens))
        return made, [Noise(pool) for pool in made]
    models = {d: load_model(spec.model.source, d, DTYPES[spec.model.dtype]) for d in set(places)}
    made = pools(layout_of(models[places[0]], setup.page_tokens))
    if made[0].layout.page_bytes != setup.page_bytes:
        raise InputError(f"tensors: {spec.model.name} keeps more KV than is simulated; use `real`")
    digests: dict[Page, set[bytes]] = {}
    return made, [ModelKV(models[p.device], p, setup.max_batch_tokens, digests) for p in made]
