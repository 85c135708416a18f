"""A model's shape and a GPU's rates, and the memory that follows from them."""

from typing import Annotated

from msgspec import Meta, Struct

VALUE_BYTES = {"bf16": 2, "fp16": 2, "fp32": 4, "fp8": 1}

Size = Annotated[int, Meta(ge=1, le=100_000_000)]
Rate = Annotated[float, Meta(gt=0)]

# vLLM's default share of a GPU's memory.
_USABLE_MEMORY = 0.9
# What a GPU needs besides weights and activations: the CUDA context, graphs and logits.
_FIXED_WORKING_BYTES = 1e9


class Model(Struct, frozen=True):
    """A dense transformer with grouped-query attention and a gated MLP."""

    name: str
    source: str  # its name on Hugging Face, or its folder
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    tied: bool = False  # whether the embedding is also the output projection
    dtype: str = "bf16"
    kv_dtype: str | None = None  # where it is not `dtype`

    @property
    def value_bytes(self) -> int:
        return VALUE_BYTES[self.dtype]

    @property
    def layer_bytes(self) -> int:
        return self.layer_parameters * self.value_bytes

    @property
    def layer_parameters(self) -> int:
        attention = 2 * self.hidden * (self.heads + self.kv_heads) * self.head_dim
        return self.layers * (attention + 3 * self.hidden * self.intermediate)

    @property
    def head_parameters(self) -> int:
        """The size of the output projection, and of the embedding."""
        return self.vocabulary * self.hidden

    @property
    def weight_bytes(self) -> int:
        return self.layer_bytes + (1 if self.tied else 2) * self.head_parameters * self.value_bytes

    @property
    def activation_bytes_per_token(self) -> int:
        """One layer's intermediate results."""
        return (3 * self.intermediate + 4 * self.hidden) * self.value_bytes

    def kv_bytes_per_token(self, gpus: int) -> int:
        """With more GPUs than KV heads, each GPU keeps a copy of its head."""
        values = 2 * self.layers * max(self.kv_heads, gpus) * self.head_dim
        return values * VALUE_BYTES[self.kv_dtype or self.dtype]


class Gpu(Struct, frozen=True):
    """One GPU, with the rates that it achieves in practice."""

    name: str
    memory_bytes: Rate
    flops: Rate
    memory_bytes_per_s: Rate
    link_bytes_per_s: Rate | None  # None where there was no second GPU to measure it with


def free_kv_bytes(model: Model, gpu: Gpu, gpus: int, max_batch_tokens: int) -> float:
    """A worker's GPU memory less weights and working space. Negative if the model does not fit."""
    usable = gpus * (gpu.memory_bytes * _USABLE_MEMORY - _FIXED_WORKING_BYTES)
    return usable - model.weight_bytes - max_batch_tokens * model.activation_bytes_per_token
