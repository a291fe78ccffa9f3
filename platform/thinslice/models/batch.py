"""What a network is given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU does not wait for the work ahead of it."""
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


@dataclass
class Packed:
    """Sequences of any lengths, end to end, so that no work is spent on padding."""

    values: Tensor  # (all steps, ...)
    lengths: list[int]  # of each clip; 0 where it lacks the modality

    def with_values(self, values: Tensor) -> "Packed":
        """Other values at the same steps."""
        other = Packed(values, self.lengths)
        other.__dict__.update({name: known for name, known in self.__dict__.items() if name != "values"})
        return other

    def _on_device(self, array: np.ndarray) -> Tensor:
        return moved(torch.from_numpy(array), self.values.device)

    @cached_property
    def _real(self) -> np.ndarray:
        return np.arange(max(self.lengths)) < np.array(self.lengths)[:, None]

    @cached_property
    def mask(self) -> Tensor:  # (B, T): true at real steps
        return self._on_device(self._real)

    @cached_property
    def slots(self) -> Tensor:  # where each step lies in the padded (B * T)
        return self._on_device(np.flatnonzero(self._real))

    @cached_property
    def positions(self) -> Tensor:  # of each step within its clip
        return self._on_device(np.nonzero(self._real)[1])

    def padded(self) -> Tensor:  # (B, T, ...); what lies after a clip's end is finite, and means nothing
        shape = len(self.lengths), max(self.lengths)
        if min(self.lengths) == shape[1]:
            return self.values.unflatten(0, shape)
        empty = self.values.new_zeros(shape[0] * shape[1], *self.values.shape[1:])
        return empty.index_copy_(0, self.slots, self.values).unflatten(0, shape)

    def masked(self, padded: Tensor) -> Tensor:
        """With zeros after each clip's end."""
        return padded if min(self.lengths) == max(self.lengths) else padded * self.mask[..., None].to(padded.dtype)

    def unpadded(self, padded: Tensor) -> "Packed":
        return self.with_values(padded.flatten(0, 1).index_select(0, self.slots))


class Padded(Packed):
    """Sequences with as many slots each. Only the mask says which are real, so a CUDA graph serves any lengths."""

    def __init__(self, values: Tensor, mask: Tensor) -> None:  # (B * T, ...), (B, T)
        super().__init__(values, [mask.shape[1]] * len(mask))
        self.mask = mask

    def with_values(self, values: Tensor) -> "Padded":
        return Padded(values, self.mask)

    @cached_property
    def positions(self) -> Tensor:
        return torch.arange(self.mask.shape[1], device=self.mask.device).repeat(len(self.mask))

    def masked(self, padded: Tensor) -> Tensor:
        return padded * self.mask[..., None]

    def unpadded(self, padded: Tensor) -> "Padded":
        return self.with_values(padded.flatten(0, 1))


def concatenate_in_time(parts: list[Packed]) -> Packed:
    """Each clip's steps from the first part, then from the second, and so on."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Padded):
        values = torch.cat([part.padded() for part in parts], 1)
        return Padded(values.flatten(0, 1), torch.cat([part.mask for part in parts], 1))
    clips = np.concatenate([np.repeat(np.arange(len(part.lengths)), part.lengths) for part in parts])
    values = torch.cat([part.values for part in parts])
    order = moved(torch.from_numpy(np.argsort(clips, kind="stable")), values.device)
    return Packed(values.index_select(0, order), np.sum([part.lengths for part in parts], axis=0).tolist())


@dataclass
class Batch:
    streams: dict[str, Packed]  # by input; one that no clip has is absent
    labels: Tensor  # (B, traits); NaN is missing
    baseline: Tensor | None = None  # (B, traits): the ridge scores, which the network corrects
    dummy: bool = False  # it counts for nothing, and lets a DDP rank without a clip join the all-reduce

    def to(self, device: torch.device) -> "Batch":
        return replace(
            self,
            streams={name: Packed(moved(own.values, device), own.lengths) for name, own in self.streams.items()},
            labels=moved(self.labels, device),
            baseline=None if self.baseline is None else moved(self.baseline, device),
        )
