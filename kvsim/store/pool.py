"""Pages of KV in numbered slots of GPU or host memory, and memory to hand them out in."""

import threading
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import compress, count, pairwise
from operator import ne

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kvsim.errors import InputError
from kvsim.store import devices
from kvsim.store.devices import CPU
from kvsim.store.layout import Layout
from kvsim.units import format_bytes

_ALIGNMENT = 4096  # what direct I/O asks of addresses, offsets and sizes


def slot_bytes(page_bytes: int) -> int:
    return -(-page_bytes // _ALIGNMENT) * _ALIGNMENT


def runs(*slot_lists: Sequence[int], longest: int | None = None) -> Iterator[slice]:
    """Cut parallel lists wherever one of them stops counting up, or a piece is `longest`."""
    size = len(slot_lists[0])
    cuts = {0, size}
    for slots in slot_lists:
        cuts.update(compress(count(1), map(ne, slots[1:], map((1).__add__, slots))))
    for start, end in pairwise(sorted(cuts)):
        step = longest or size
        yield from (slice(low, min(low + step, end)) for low in range(start, end, step))


def _copy_rows(
    source: Tensor, sources: Sequence[int], target: Tensor, targets: Sequence[int]
) -> None:
    for run in runs(sources, targets):
        size = run.stop - run.start
        rows = source.narrow(0, sources[run.start], size)
        target.narrow(0, targets[run.start], size).copy_(rows, non_blocking=True)


class Pool:
    """All its memory is taken at once. Every method returns only when its copies have ended."""

    def __init__(
        self, layout: Layout, slots: int, device: torch.device, vram: torch.device
    ) -> None:
        """`vram` is where the model runs: `device` itself, unless this is a host tier."""
        self.layout = layout
        self.device = device
        self.staged = device != CPU  # whether files reach it only through host buffers
        self._staging = threading.local()
        width = slot_bytes(layout.page_bytes)
        if slots * width > (free_bytes := devices.memory_bytes(device)[0]):
            raise InputError(
                f"{format_bytes(slots * width)} of KV does not fit on {device}, which has "
                f"{format_bytes(free_bytes)} free; choose a smaller capacity"
            )
        # Made outside inference mode, so that it can be written both inside and outside.
        with torch.inference_mode(False):
            if device == CPU:
                self.rows = devices.host_memory(slots * width, vram).view(slots, width)
            else:
                self.rows = torch.zeros(slots, width, dtype=torch.uint8, device=device)
            values = self.rows[:, : layout.page_bytes].view(layout.bits)
            self._pages = torch.unflatten(values, 1, layout.shape(layout.page_tokens))
        self._buffers = [] if self.staged else [row.data for row in self.rows.numpy()]
        devices.wait(device)

    def scatter(self, parts: Sequence[Tensor], pages: Sequence[int], slots: Sequence[int]) -> None:
        """Cut `Layout.parts` into pages, and write those with these numbers to the slots."""
        page = self.layout.page_tokens
        with devices.finishing(self.device):
            for run in runs(pages, slots):
                size = run.stop - run.start
                targets = self._pages.narrow(0, slots[run.start], size).flatten(1, 2).unbind(1)
                for part, target in zip(parts, targets, strict=True):
                    tokens = part.narrow(1, pages[run.start] * page, size * page)
                    target.copy_(torch.unflatten(tokens, 1, (size, page)).transpose(0, 1))

    def gather(self, slots: Sequence[int], out: Tensor) -> None:
        """Join the slots' pages in `out`: [layers, 2, kv_heads, tokens, head_dim]."""
        pages = torch.unflatten(
            out.view(self.layout.bits), 3, (len(slots), self.layout.page_tokens)
        )
        with devices.finishing(self.device):
            _copy_rows(self._pages, slots, pages.movedim(3, 0), range(len(slots)))

    def copy_to(self, sources: Sequence[int], other: Pool, targets: Sequence[int]) -> None:
        # A host tier may serve several GPUs, and a copy runs on a stream of the GPU at its end.
        with devices.side_stream(other.device if self.device == CPU else self.device):
            _copy_rows(self.rows, sources, other.rows, targets)

    def readable(self, slots: Sequence[int]) -> list[memoryview]:
        """The slots' bytes in host memory, until this thread's next call."""
        if not self.staged:
            return [self._buffers[slot] for slot in slots]
        staging = self._stage(len(slots))
        with devices.side_stream(self.device):
            _copy_rows(self.rows, slots, staging, range(len(slots)))
        return [row.data for row in staging.numpy()]

    @contextmanager
    def writable(self, slots: Sequence[int]) -> Iterator[list[memoryview]]:
        """Buffers in host memory, whose bytes are in the slots on leaving."""
        if not self.staged:
            yield self.readable(slots)
            return
        staging = self._stage(len(slots))
        yield [row.data for row in staging.numpy()]
        with devices.side_stream(self.device):
            _copy_rows(staging, range(len(slots)), self.rows, slots)

    def _stage(self, slots: int) -> Tensor:
        """Each thread has its own pinned buffer, so one's copy overlaps another's disk read."""
        size_bytes = slots * self.rows.shape[1]
        if len(getattr(self._staging, "memory", ())) < size_bytes:
            self._staging.memory = devices.host_memory(size_bytes, self.device)
        memory: Tensor = self._staging.memory
        return memory[:size_bytes].view(slots, -1)


class Recycler:
    """Filling fresh CPU memory is slower than reading a fast disk, and torch reuses only a GPU's.

    So the memory of a result is kept for the next, once nothing refers to it any more.
    """

    def __init__(self, layout: Layout, device: torch.device) -> None:
        self._layout = layout
        self._device = device
        self._spare: deque[Tensor] = deque(maxlen=1)

    def empty(self, tokens: int) -> Tensor:
        layout = self._layout
        if self._device != CPU or not tokens:
            return torch.empty(layout.shape(tokens), dtype=layout.dtype, device=self._device)
        size_bytes = tokens // layout.page_tokens * layout.page_bytes
        memory = self._spare.pop() if self._spare else None
        # A small result must not keep a large buffer from being freed.
        if memory is None or not size_bytes <= len(memory) <= 2 * size_bytes:
            memory = torch.empty(size_bytes, dtype=torch.uint8, device=CPU)
        # Every view of the result keeps this array alive.
        lent: NDArray[np.uint8] = memory.numpy()[:size_bytes]
        weakref.finalize(lent, self._spare.append, memory)
        return torch.from_numpy(lent).view(layout.dtype).view(layout.shape(tokens))
