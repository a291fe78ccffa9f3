"""Where to compute, in which precision, and how to set a process up for it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from thinslice.models.device import uses_gpu

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4  # from malloc.h


def best_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if uses_gpu() else torch.device("cpu")


def has_fast_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32, so only instructions made for it count."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def has_only_int8(device: torch.device) -> bool:
    """Whether int8 is its one precision that is quicker than fp32."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx2")) and not has_fast_bf16(device)


@contextmanager
def any_length_attention() -> Iterator[None]:
    """Every fused kernel but cuDNN's, which is compiled anew for each length."""
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        yield


def tune_process() -> None:
    """For a process that is ours alone: a worker, never the user's own Python."""
    torch.set_flush_denormal(True)  # weights that decay towards zero would slow every step
    if platform.libc_ver()[0] == "glibc":  # it hands freed tensors back to the kernel, to be faulted in at each step
        for setting, megabytes in ((M_MMAP_MAX, 0), (M_TOP_PAD, 64), (M_TRIM_THRESHOLD, 2000)):
            ctypes.CDLL(None).mallopt(setting, megabytes << 20)
