"""A model's shape and a GPU's rates, and the memory that follows from them."""

from typing import Annotated

from msgspec import Meta, Struct

KV_BYTES = {"bf16": 2, "fp16": 2, "fp32": 4, "fp8": 1}
_WEIGHT_BYTES = KV_BYTES | {"mxfp4": 17 / 32, "int4": 17 / 32}  # with their scales
# The kinds of layer, as transformers names them, whose whole state is keys and values.
ATTENTION_LAYERS = {"full_attention", "sliding_attention"}

type Size = Annotated[int, Meta(ge=1, le=100_000_000)]
type Amount = Annotated[int, Meta(ge=0, le=100_000_000)]
type Rate = Annotated[float, Meta(ge=1, le=1e18)]

# vLLM's default share of a GPU's memory.
_USABLE_MEMORY = 0.9
# What a GPU needs besides weights and activations: the CUDA context, graphs and logits.
_FIXED_WORKING_BYTES = 1e9


class Experts(Struct, frozen=True):
    """In `layers` of a model's layers, each token takes `active` of `count` MLPs."""

    count: int
    active: int
    intermediate: int
    layers: int
    shared: int = 0  # that every token takes as well
    dtype: str | None = None  # where it is not that of the other weights


class Latent(Struct, frozen=True):
    """Multi-head latent attention: a token's KV is one vector for all heads."""

    kv_rank: int
    rope_dim: int
    q_rank: int | None = None


class Model(Struct, frozen=True):
    """A decoder-only transformer with gated MLPs."""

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
    dtype: str = "bf16"  # of activations
    weight_dtype: str | None = None  # of the layers, where it is not `dtype`
    kv_dtype: str | None = None  # the same
    experts: Experts | None = None
    latent: Latent | None = None
    window_tokens: int = 0
    context_tokens: int | None = None
    window_layers: int = 0  # those that attend only to the last `window_tokens`

    @property
    def value_bytes(self) -> int:
        return KV_BYTES[self.dtype]

    @property
    def dense_parameters(self) -> int:
        """Those of the layers that every token uses."""
        width, latent, experts = self.heads * self.head_dim, self.latent, self.experts
        attention = 2 * self.hidden * (width + self.kv_heads * self.head_dim)
        if latent:
            queries = self.heads * (self.head_dim + latent.rope_dim)
            attention = (
                latent.q_rank * (self.hidden + queries) if latent.q_rank else self.hidden * queries
            )
            attention += (
                self.hidden * (latent.kv_rank + latent.rope_dim + width)
                + 2 * latent.kv_rank * width
            )
        mlps = self.layers * self.intermediate
        if experts:
            mlps += experts.layers * (experts.shared * experts.intermediate - self.intermediate)
        return self.layers * attention + 3 * self.hidden * mlps

    @property
    def expert_parameters(self) -> int:
        experts = self.experts
        return (
            3 * self.hidden * experts.intermediate * experts.count * experts.layers
            if experts
            else 0
        )

    @property
    def expert_share(self) -> float:
        """The share of the experts that one token uses."""
        return self.experts.active / self.experts.count if self.experts else 0.0

    @property
    def dense_bytes(self) -> int:
        return int(self.dense_parameters * _WEIGHT_BYTES[self.weight_dtype or self.dtype])

    @property
    def expert_bytes(self) -> int:
        dtype = (self.experts and self.experts.dtype) or self.weight_dtype or self.dtype
        return int(self.expert_parameters * _WEIGHT_BYTES[dtype])

    @property
    def layer_bytes(self) -> int:
        return self.dense_bytes + self.expert_bytes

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
        experts = self.experts
        width = (
            (experts.active + experts.shared) * experts.intermediate
            if experts
            else self.intermediate
        )
        return (3 * width + 4 * self.hidden) * self.value_bytes

    @property
    def full_layers(self) -> int:
        """Those whose KV grows with the prompt. If all have windows, it is kept all the same."""
        return self.layers - self.window_layers or self.layers

    def kv_bytes_per_token(self, gpus: int) -> int:
        """With more GPUs than KV heads, each GPU keeps a copy of its head, or of the latent."""
        values = 2 * max(self.kv_heads, gpus) * self.head_dim
        if self.latent:
            values = gpus * (self.latent.kv_rank + self.latent.rope_dim)
        return self.full_layers * values * KV_BYTES[self.kv_dtype or self.dtype]

    def window_bytes(self, gpus: int) -> int:
        """The KV that a running sequence has in the layers with windows."""
        layer_bytes = self.kv_bytes_per_token(gpus) // self.full_layers
        return (self.layers - self.full_layers) * self.window_tokens * layer_bytes


class Gpu(Struct, frozen=True):
    """One GPU, with the rates that it achieves in practice."""

    name: str
    memory_bytes: Rate
    flops: Rate
    memory_bytes_per_s: Rate
    link_bytes_per_s: Rate | None  # None where there was no second GPU to measure it with
    fp8_speed_up: Rate = 1.0
    hourly_usd: Annotated[float, Meta(ge=0, le=1e6)] | None = None
    source: str = "measured"


def free_kv_bytes(
    model: Model, gpu: Gpu, gpus: int, max_batch_tokens: int, sequences: int
) -> float:
    """A worker's GPU memory less weights and working space. Negative if the model does not fit."""
    usable = gpus * (gpu.memory_bytes * _USABLE_MEMORY - _FIXED_WORKING_BYTES)
    working = max_batch_tokens * model.activation_bytes_per_token + sequences * model.window_bytes(
        gpus
    )
    return usable - model.weight_bytes - working
