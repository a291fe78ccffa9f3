"""The other workers of a run, if there are any."""

from collections.abc import Callable

import numpy as np
import torch.distributed as dist


def world() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def gather[T](value: T) -> list[T]:
    if world() == 1:
        return [value]
    values = [value] * world()
    dist.all_gather_object(values, value)
    return values


def on_first[T](call: Callable[[], T]) -> T:
    """Run on one worker; all wait for it, and get its result. So they never disagree about what the home holds."""
    return gather(call() if rank() == 0 else None)[0]  # type: ignore[return-value]


def in_shares(compute: Callable[[np.ndarray], np.ndarray], positions: np.ndarray) -> np.ndarray:
    """Each worker computes the rows of its share of the positions, and all get every row."""
    share = np.array_split(positions, world())[rank()]
    return np.concatenate([rows for rows in gather(compute(share)) if len(rows)])
