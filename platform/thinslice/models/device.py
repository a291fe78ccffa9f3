"""Whether work may use a GPU, and whether torch can. torch is imported only once that is asked."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import NamedTuple, get_args

from thinslice.config.recipe import Device
from thinslice.errors import InputError

_cpu_only = ContextVar("cpu_only", default=False)


class Gpu(NamedTuple):
    """What torch makes of a machine's GPUs."""

    problem: str  # why it cannot use them, or nothing
    gigabytes: float = 0.0  # of each


@cache
def local_gpu() -> Gpu:
    """A kernel is run, since torch lists cards for which its build has none."""
    import torch

    if not torch.backends.cuda.is_built():
        return Gpu(f"torch {torch.__version__} is built without CUDA")
    try:
        with warnings.catch_warnings(action="ignore"):
            (torch.ones(1, device="cuda") + 1).item()
    except RuntimeError as error:
        return Gpu(str(error).strip().splitlines()[0].partition(". ")[0])
    return Gpu("", torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory / 1e9)


def uses_gpu() -> bool:
    return not _cpu_only.get() and not local_gpu().problem


@contextmanager
def limited_to(device: Device) -> Iterator[None]:
    """With a `device` of `cpu`, keep what this thread computes meanwhile off the GPU."""
    token = _cpu_only.set(device == "cpu" or _cpu_only.get())
    try:
        yield
    finally:
        _cpu_only.reset(token)


def no_gpu(problem: str) -> InputError:
    return InputError(f"device=gpu was asked for, but there is no GPU to use: {problem}. Leave it out to use the CPUs.")


def check_device(device: Device) -> None:
    """Refuse a `device` that this process cannot compute on."""
    if device not in get_args(Device):
        raise InputError(f"'device' must be one of {', '.join(get_args(Device))}, not {device!r}.")
    if device == "gpu" and local_gpu().problem:
        raise no_gpu(local_gpu().problem)
