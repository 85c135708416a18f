"""A model's shape and a GPU's rates, and the memory that follows from them."""

from msgspec import Struct

# vLLM's default share of a GPU's memory.
_USABLE_MEMORY = 0.9
# What a GPU needs besides weights and activations: the CUDA context, graphs and logits.
_FIXED_WORKING_BYTES = 1e9


class Model(Struct, frozen=True):
    """A dense transformer with grouped-query attention and a gated MLP."""

    name: str
    layers: int
    hidden: int
    intermediate: int
    heads: int
    kv_heads: int
    head_dim: int
    vocabulary: int
    value_bytes: int = 2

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
        return (self.layer_parameters + 2 * self.head_parameters) * self.value_bytes

    @property
    def activation_bytes_per_token(self) -> int:
        """One layer's intermediate results."""
        return (3 * self.intermediate + 4 * self.hidden) * self.value_bytes

    def kv_bytes_per_token(self, gpus: int) -> int:
        """With more GPUs than KV heads, each GPU keeps a copy of its head."""
        return 2 * self.layers * max(self.kv_heads, gpus) * self.head_dim * self.value_bytes


class Gpu(Struct, frozen=True):
    """One GPU, with the rates that it achieves in practice."""

    name: str
    memory_bytes: float
    flops: float
    memory_bytes_per_s: float
    link_bytes_per_s: float


def free_kv_bytes(model: Model, gpu: Gpu, gpus: int, max_batch_tokens: int) -> float:
    """A worker's GPU memory less weights and working space. Negative if the model does not fit."""
    usable = gpus * (gpu.memory_bytes * _USABLE_MEMORY - _FIXED_WORKING_BYTES)
    return usable - model.weight_bytes - max_batch_tokens * model.activation_bytes_per_token
