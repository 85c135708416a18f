"""How long one engine step takes. docs/concepts.md explains the terms."""

from math import inf

from msgspec import Struct, structs

from kvsim.hardware.models import KV_BYTES, Gpu, Model

# Assumed: scheduling and kernel launches in a step, and the latency of one all-reduce.
STEP_OVERHEAD_S = 1e-3
_ALL_REDUCE_LATENCY_S = 10e-6


class StepTime(Struct, frozen=True):
    """The coefficients of a closed form. Dense layers wait for their weights up to `knee_tokens`
    and for arithmetic beyond it; attention reads every context and is quadratic in prefill.
    """

    fixed_s: float
    token_s: float
    knee_tokens: float
    past_knee_token_s: float
    sequence_s: float
    context_token_s: float
    attention_pair_s: float
    # What a step with a prefill in it adds, because decodes then take a slower attention kernel.
    mixed_s: float = 0.0
    mixed_context_token_s: float = 0.0
    # Reading every expert, and the chance that a token passes a given one by.
    experts_s: float = 0.0
    expert_miss: float = 1.0

    def step_s(self, tokens: int, sequences: int, context_tokens: int, pairs: float) -> float:
        """`context_tokens` sums the decoding contexts; `pairs` sums chunk * (past + chunk / 2)."""
        time_s = (
            self.fixed_s
            + self.token_s * tokens
            + self.sequence_s * sequences
            + self.context_token_s * context_tokens
        )
        if pairs:
            time_s += self.attention_pair_s * pairs
            time_s += self.mixed_s + self.mixed_context_token_s * context_tokens
        if tokens > self.knee_tokens:
            time_s += self.past_knee_token_s * (tokens - self.knee_tokens)
        if self.experts_s:
            time_s += self.experts_s * (1 - self.expert_miss**tokens)
        return time_s

    def slope_s(self, decoders: int, chunk: int) -> float:
        """How much longer each step is than the last, with one prompt's chunks of equal size."""
        context_token_s = self.context_token_s + self.mixed_context_token_s
        return context_token_s * decoders + self.attention_pair_s * chunk * chunk

    def prefill_s(self, cached_tokens: int, tokens: int, max_batch_tokens: int) -> float:
        """The steps that bring a request, alone on its worker, to its first token."""
        time_s = 0.0
        for past in range(min(cached_tokens, tokens - 1), tokens, max_batch_tokens):
            chunk = min(tokens - past, max_batch_tokens)
            time_s += self.step_s(chunk, 1, 0, chunk * (past + chunk / 2))
        return time_s


def from_shape(model: Model, gpu: Gpu, gpus: int) -> StepTime:
    """A roofline estimate of the kernels of `model`, split over `gpus` by tensor parallelism."""
    flops, memory_bytes_per_s = gpu.flops * gpus, gpu.memory_bytes_per_s * gpus
    head_bytes = model.head_parameters * model.value_bytes
    used_parameters = model.dense_parameters + model.expert_parameters * model.expert_share
    arithmetic_s = (
        2 * used_parameters / flops / (gpu.fp8_speed_up if model.weight_dtype == "fp8" else 1)
    )
    pair_width = 2 * model.head_dim + (model.latent.rope_dim if model.latent else 0)
    return StepTime(
        fixed_s=STEP_OVERHEAD_S + (model.dense_bytes + head_bytes) / memory_bytes_per_s,
        token_s=model.layers * model.activation_bytes_per_token / memory_bytes_per_s,
        knee_tokens=model.layer_bytes / memory_bytes_per_s / arithmetic_s,
        past_knee_token_s=arithmetic_s,
        sequence_s=2 * model.head_parameters / flops
        + model.window_bytes(gpus) / memory_bytes_per_s,
        context_token_s=model.kv_bytes_per_token(gpus) / memory_bytes_per_s,
        attention_pair_s=2 * model.full_layers * model.heads * pair_width / flops,
        experts_s=model.expert_bytes / memory_bytes_per_s,
        expert_miss=1 - model.expert_share,
    )


def with_kv_dtype(step: StepTime, model: Model) -> StepTime:
    """Step times that were measured with the model's own KV, for the dtype that it is given."""
    share = KV_BYTES[model.kv_dtype or model.dtype] / model.value_bytes
    return structs.replace(
        step,
        context_token_s=step.context_token_s * share,
        mixed_context_token_s=step.mixed_context_token_s * share,
    )


def with_all_reduce(
    step: StepTime, model: Model, gpus: int, link_bytes_per_s: float | None
) -> StepTime:
    """Two ring all-reduces a layer. Each sends 2 (n - 1) / n of its data over every link."""
    all_reduces = 2 * model.layers if gpus > 1 else 0
    sent_bytes = all_reduces * model.hidden * model.value_bytes * 2 * (gpus - 1) / gpus
    return structs.replace(
        step,
        fixed_s=step.fixed_s + all_reduces * _ALL_REDUCE_LATENCY_S,
        token_s=step.token_s + sent_bytes / (link_bytes_per_s or inf),
    )
