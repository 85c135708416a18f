"""What differs between a GPU and the CPU. Every line that only CUDA runs is here."""

import logging
import mmap
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import torch
from torch import Tensor

from kvsim.errors import InputError

CPU = torch.device("cpu")


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device; or else CUDA where there is one, and the CPU where there is none."""
    if name is None:
        try:
            return choose_device("cuda")
        except InputError as error:
            why = f" ({error})" * torch.cuda.is_available()
            logging.getLogger("kvsim").warning(
                f"kvsim found no CUDA GPU{why}: `vram` is CPU memory."
            )
            return CPU
    known = ["cpu", *gpu_names()]
    if str(name) not in known + ["cuda"] * bool(known[1:]):
        raise InputError(f"no device {str(name)!r} here; this machine has {', '.join(known)}")
    try:
        # A GPU that torch lists may be busy, or one that this build has no kernels for.
        probe = torch.ones(1, device=name)
        probe.add(probe).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        fault = str(error).strip().partition("\n")[0]
        raise InputError(f"{name} cannot be used: {fault}; choose another device") from None
    return probe.device


def gpu_names() -> list[str]:
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0  # or it has no driver
    return [f"cuda:{index}" for index in range(gpus)]


def usable_devices(most: int) -> list[torch.device]:
    """The first GPUs that work; or else the CPU."""
    usable: list[torch.device] = []
    for name in gpu_names():
        try:
            usable += [choose_device(name)] if len(usable) < most else []
        except InputError as error:
            logging.getLogger("kvsim").warning(f"{error}. It is left out.")
    return usable or [CPU]


def device_name(device: torch.device) -> str:
    return "CPU" if device == CPU else torch.cuda.get_device_name(device)


def memory_bytes(device: torch.device) -> tuple[int, int]:
    """The device's free and total memory."""
    if device == CPU:
        memory = psutil.virtual_memory()
        return memory.available, memory.total
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info(device)


@torch.inference_mode(False)  # or it could be written only in that mode
def host_memory(size_bytes: int, peer: torch.device) -> Tensor:
    """Bytes that direct I/O can use, pinned if they will be copied to and from a GPU `peer`.

    `torch.empty` is not aligned for direct I/O. Huge pages make requests to the disk larger,
    and the memory is touched now because a transfer into fresh memory is several times slower.
    """
    mapping = mmap.mmap(-1, max(size_bytes, 1), flags=mmap.MAP_PRIVATE)
    with suppress(AttributeError, OSError):  # not Linux, or a kernel without them
        mapping.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(mapping, np.uint8)
    memory = torch.from_numpy(array).zero_()
    if peer != CPU:
        runtime, portable = torch.cuda.cudart(), 1  # type: ignore[no-untyped-call]
        with torch.cuda.device(peer):  # or a disk thread would take memory on GPU 0
            status = int(runtime.cudaHostRegister(memory.data_ptr(), len(array), portable))
        if status:
            raise InputError(f"CUDA error {status} while pinning host memory; choose less of it")
        weakref.finalize(array, _unpin, memory.data_ptr(), peer).atexit = False
    return memory[:size_bytes]


def _unpin(address: int, peer: torch.device) -> None:
    with torch.cuda.device(peer):
        torch.cuda.cudart().cudaHostUnregister(address)  # type: ignore[no-untyped-call]


def wait(device: torch.device) -> None:
    """Wait for the work that this thread has queued on the device."""
    if device != CPU:
        torch.cuda.current_stream(device).synchronize()


@contextmanager
def finishing(device: torch.device) -> Iterator[None]:
    """Work queued inside has ended on leaving. Even after Ctrl-C, since its slots are reused."""
    try:
        yield
    finally:
        wait(device)


@contextmanager
def side_stream(device: torch.device) -> Iterator[None]:
    """Copies made inside run beside the model's kernels, and have ended on leaving."""
    if device == CPU:
        yield
        return
    stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
    with torch.cuda.device(device), torch.cuda.stream(stream), finishing(device):
        yield
