"""A worker's share of each training batch, on its device. A GPU keeps all the clips, if they fit."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np
import torch
from torch import Tensor

from thinslice.features.extractor import Example
from thinslice.learners.learner import Task
from thinslice.learners.training import workers
from thinslice.learners.training.batches import collate, passages, prefetched
from thinslice.models.batch import Batch, Padded, moved
from thinslice.models.network import Network

GPU_SHARE = 0.2  # of its free memory. Loading takes twice that for a moment, and other trials may share the GPU.
LOADED_AT_ONCE = 32  # clips


@dataclass
class _Resident:
    """Every passage of the training clips, end to end on the device."""

    firsts: np.ndarray  # each clip's first passage, and then the number of passages
    values: dict[str, Tensor]
    spans: dict[str, np.ndarray]  # (2, passages): where each starts, and its length


class Feed:
    def __init__(self, network: Network, task: Task) -> None:
        self.network, self.task = network, task
        self.device = next(network.parameters()).device
        self.on_gpu = self.device.type == "cuda"
        self.pads = self.on_gpu and network.takes_padded
        self.threads = min(4, os.cpu_count() or 1) if self.on_gpu else 1

        def cut(clip: int) -> list[Example]:
            return passages(task.examples[task.train[clip]], task.training.passage_seconds)

        self._passages = cut if task.examples.streaming else cache(cut)

    def epoch(self, batches: list[np.ndarray], draws: np.ndarray) -> Iterator[Batch]:
        """`draws` has a number from 0 to 1 for each training clip, which picks one of its passages."""
        if self.pads and self._resident:
            return map(partial(self._from_device, self._resident, draws), batches)
        make = partial(self._from_host, draws)
        # When everything is in a CPU's memory, a second thread would only take a core from the first.
        made = (
            prefetched(make, batches, self.threads)
            if self.on_gpu or self.task.examples.streaming
            else map(make, batches)
        )
        return map(self._placed, made)

    def _share(self, members: np.ndarray) -> tuple[np.ndarray, Batch]:
        """This worker's clips, and their batch but for its streams."""
        own = members[workers.rank() :: workers.world()]
        taken = own if len(own) else members[:1]
        labels = torch.from_numpy(self.task.labels[self.task.train[taken]].astype(np.float32))
        return taken, Batch(
            {}, labels, self.task.baseline.left_out[taken] if self.task.baseline else None, not len(own)
        )

    def _from_host(self, draws: np.ndarray, members: np.ndarray) -> Batch:
        taken, batch = self._share(members)
        choices = zip(map(self._passages, taken), draws[taken], strict=True)
        parts = [options[int(draw * len(options))] for options, draw in choices]
        return replace(batch, streams=collate(parts, self.network).streams)

    def _placed(self, batch: Batch) -> Batch:
        batch = batch.to(self.device)
        if self.pads:
            batch.streams = {name: _padded(own.values, _spans(own.lengths)) for name, own in batch.streams.items()}
        return batch

    def _from_device(self, resident: _Resident, draws: np.ndarray, members: np.ndarray) -> Batch:
        taken, batch = self._share(members)
        first, batch = resident.firsts[taken], batch.to(self.device)
        parts = first + (draws[taken] * (resident.firsts[taken + 1] - first)).astype(int)
        for name, values in resident.values.items():
            if (spans := resident.spans[name][:, parts])[1].any():
                batch.streams[name] = _padded(values, spans)
        return batch

    @cached_property
    def _resident(self) -> _Resident | None:
        def load(clips: np.ndarray) -> tuple[list[int], Batch]:
            own = [self._passages(clip) for clip in clips]
            return list(map(len, own)), collate([part for parts in own for part in parts], self.network)

        clips = np.arange(len(self.task.train))
        budget = GPU_SHARE * torch.cuda.mem_get_info(self.device)[0] if self.on_gpu else np.inf
        counts, loaded, size = [], [], 0
        for own, batch in prefetched(load, np.split(clips, clips[LOADED_AT_ONCE::LOADED_AT_ONCE]), self.threads):
            counts += own
            size += sum(stream.values.nbytes for stream in batch.streams.values())
            if size * len(clips) / len(counts) > budget:
                return None
            loaded.append(batch.to(self.device))
        resident = _Resident(np.cumsum([0, *counts]), {}, {})
        for name in sorted({name for batch in loaded for name in batch.streams}):
            resident.values[name] = torch.cat([batch.streams[name].values for batch in loaded if name in batch.streams])
            lengths = (own.streams[name].lengths if name in own.streams else [0] * len(own.labels) for own in loaded)
            resident.spans[name] = _spans([length for some in lengths for length in some])
        return resident


def _spans(lengths: list[int]) -> np.ndarray:
    return np.stack([np.cumsum(lengths) - lengths, lengths])


def _padded(values: Tensor, spans: np.ndarray) -> Padded:
    """To 16, 24, 32, 48, 64... slots: few shapes, so few graphs, and at most a third wasted."""
    longest = max(16, int(spans[1].max()))
    unit = 2 ** (longest.bit_length() - 2)
    steps = torch.arange(-(-longest // unit) * unit, device=values.device)
    starts, lengths = moved(torch.from_numpy(np.ascontiguousarray(spans)), values.device)[:, :, None]
    mask = steps < lengths
    return Padded(values.index_select(0, (starts + steps).mul_(mask).flatten()), mask)
