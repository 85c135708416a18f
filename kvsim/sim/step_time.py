"""How long one engine step takes."""

from math import inf

from msgspec import Struct

from kvsim.models import Gpu, Model

# Assumed: scheduling and kernel launches in a step, and the latency of one all-reduce.
_STEP_OVERHEAD_S = 1e-3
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

    def step_s(self, tokens: int, sequences: int, context_tokens: int, pairs: float) -> float:
        """`context_tokens` sums the decoding contexts; `pairs` sums chunk * (past + chunk / 2)."""
        time_s = (
            self.fixed_s
            + self.token_s * tokens
            + self.sequence_s * sequences
            + self.context_token_s * context_tokens
            + self.attention_pair_s * pairs
        )
        if tokens > self.knee_tokens:
            time_s += self.past_knee_token_s * (tokens - self.knee_tokens)
        return time_s

    def prefill_s(self, cached_tokens: int, tokens: int, max_batch_tokens: int) -> float:
        """The steps that bring a request, alone on its worker, to its first token."""
        time_s = 0.0
        for past in range(min(cached_tokens, tokens - 1), tokens, max_batch_tokens):
            chunk = min(tokens - past, max_batch_tokens)
            time_s += self.step_s(chunk, 1, 0, chunk * (past + chunk / 2))
        return time_s


def from_shape(model: Model, gpu: Gpu, gpus: int) -> StepTime:
    """A roofline estimate for `model`, split over `gpus` by tensor parallelism."""
    flops, memory_bytes_per_s = gpu.flops * gpus, gpu.memory_bytes_per_s * gpus
    layers_s = model.layer_bytes / memory_bytes_per_s
    head_s = model.head_parameters * model.value_bytes / memory_bytes_per_s
    arithmetic_s = 2 * model.layer_parameters / flops
    # Two ring all-reduces a layer, each of which sends 2 (n - 1) / n of its data over every link.
    all_reduces = 2 * model.layers if gpus > 1 else 0
    sent_bytes = all_reduces * model.hidden * model.value_bytes * 2 * (gpus - 1) / gpus
    activations_s = model.layers * model.activation_bytes_per_token / memory_bytes_per_s
    return StepTime(
        fixed_s=_STEP_OVERHEAD_S + layers_s + head_s + all_reduces * _ALL_REDUCE_LATENCY_S,
        token_s=activations_s + sent_bytes / (gpu.link_bytes_per_s or inf),
        knee_tokens=layers_s / arithmetic_s,
        past_knee_token_s=arithmetic_s,
        sequence_s=2 * model.head_parameters / flops,
        context_token_s=model.kv_bytes_per_token(gpus) / memory_bytes_per_s,
        attention_pair_s=4 * model.layers * model.heads * model.head_dim / flops,
    )
