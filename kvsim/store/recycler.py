"""Memory for the tensors that a store hands out."""

import weakref
from collections import deque

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kvsim.store.devices import CPU
from kvsim.store.layout import Layout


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
