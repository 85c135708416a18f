"""Measures a device's arithmetic, its memory, and its link to a neighbour."""

from functools import partial

import torch

from kvsim.calibration.timing import steady_s
from kvsim.hardware.models import Gpu
from kvsim.store import devices

_COPY_BYTES = 256 << 20  # well past any cache
_LARGEST_PRODUCT = 8192


def measure_gpu(device: torch.device) -> Gpu:
    source = torch.ones(_COPY_BYTES, dtype=torch.uint8, device=device)
    copy_s = steady_s(partial(torch.zeros_like(source).copy_, source), device)
    link = None
    if device != devices.CPU and (others := [d for d in devices.usable_devices(2) if d != device]):
        far = torch.zeros_like(source, device=others[0])
        link = _COPY_BYTES / steady_s(partial(far.copy_, source), far.device)
    return Gpu(
        name=devices.device_name(device),
        memory_bytes=devices.memory_bytes(device)[1],
        flops=(flops := _flops(device)),
        fp8_speed_up=max(1.0, _fp8_flops(device) / flops),
        memory_bytes_per_s=2 * _COPY_BYTES / copy_s,  # a copy reads and writes
        link_bytes_per_s=link,
    )


def _flops(device: torch.device) -> float:
    """Of bf16 matrix products, which grow until one takes long enough to time."""
    size = 256
    while True:
        matrix = torch.randn(size, size, device=device).bfloat16()
        product_s = steady_s(partial(torch.mm, matrix, matrix), device, 0.2)
        if product_s > 0.05 or size == _LARGEST_PRODUCT:
            return 2 * size**3 / product_s
        size *= 2


def _fp8_flops(device: torch.device) -> float:
    """0 on a device without fp8 products."""
    if device == devices.CPU or torch.cuda.get_device_capability(device) < (8, 9):
        return 0.0
    size, scale = _LARGEST_PRODUCT, torch.ones((), device=device)
    matrix = torch.randn(size, size, device=device).to(torch.float8_e4m3fn)
    product = partial(torch._scaled_mm, matrix, matrix.T, scale, scale, out_dtype=torch.bfloat16)
    return 2 * size**3 / steady_s(product, device, 0.2)
