"""How a model's KV is laid out in pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from math import prod

import torch
from torch import Tensor

from kvsim.errors import InputError

DTYPES = {
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp32": torch.float32,
    "fp8": torch.float8_e4m3fn,
    "fp8_e5m2": torch.float8_e5m2,
}
# Values are copied as integers, which keeps every bit and needs no fp8 kernels.
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32}

KV = Tensor | Sequence[Sequence[Tensor]]
"""[layers, 2, kv_heads, tokens, head_dim], or a (keys, values) pair for each layer."""


@dataclass(frozen=True, slots=True)
class Layout:
    """`model` must name whatever else decides the values: the weights, their version, adapters."""

    model: str
    layers: int
    kv_heads: int
    head_dim: int
    dtype: torch.dtype = torch.bfloat16
    page_tokens: int = 16

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES.values():
            names = ", ".join(map(str, DTYPES.values()))
            raise InputError(f"dtype {self.dtype!r} cannot be stored; use one of {names}")
        if not all(isinstance(size, int) and size > 0 for size in self.shape(self.page_tokens)):
            raise InputError(f"{self}: every size must be a whole number above 0")

    def shape(self, tokens: int) -> tuple[int, ...]:
        return self.layers, 2, self.kv_heads, tokens, self.head_dim

    @property
    def bits(self) -> torch.dtype:
        return _BITS[self.dtype.itemsize]

    @property
    def page_bytes(self) -> int:
        return prod(self.shape(self.page_tokens)) * self.dtype.itemsize

    @property
    def identity(self) -> bytes:
        """Equal only for layouts whose pages may stand in for each other. Spill files keep it."""
        name = next(name for name, dtype in DTYPES.items() if dtype == self.dtype)
        sizes = " ".join(map(str, self.shape(self.page_tokens)))
        return name_digest(f"{sizes} {name} {self.model}")

    def parts(self, kv: KV, tokens: int) -> list[Tensor]:
        """Check `kv`, and return each layer's keys and values as [kv_heads, tokens, head_dim]."""
        parts = [part for layer in kv for part in layer]
        if not all(isinstance(part, Tensor) for part in parts):
            raise InputError("kv must be a torch tensor, or a (keys, values) pair for each layer")
        parts = [part.squeeze(0) if part.dim() == 4 else part for part in parts]  # a batch of one
        found = {(*part.shape, part.dtype) for part in parts}
        expected = (self.kv_heads, tokens, self.head_dim, self.dtype)
        if len(parts) != 2 * self.layers or found != {expected}:
            raise InputError(
                f"kv must be the keys and values of {self.layers} layers, each (kv_heads, tokens, "
                f"head_dim, dtype) = {expected}; got {len(parts)} tensors of {list(found)[:3]}"
            )
        return [part.detach().view(self.bits) for part in parts]


def plain_layout(page_bytes: int, page_tokens: int) -> Layout:
    """For pages that are only moved, so that nothing but their size matters."""
    return Layout("", 1, 1, page_bytes // page_tokens // 2, DTYPES["fp8"], page_tokens)


def name_digest(name: str) -> bytes:
    """Names keep models and workspaces apart, so their hash must resist chosen collisions."""
    return blake2b(name.encode(errors="surrogatepass"), digest_size=16).digest()
