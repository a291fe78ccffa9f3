"""One step of training. A GPU would wait for the host to launch each small kernel, so it replays a CUDA graph."""

from collections.abc import Callable, Hashable
from functools import partial

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from thinslice.config.recipe import Training
from thinslice.learners.training import workers
from thinslice.learners.training.optimizer import schedule, set_schedule
from thinslice.models.batch import Batch
from thinslice.models.hardware import any_length_attention, has_fast_bf16
from thinslice.models.network import Network

MOST_GRAPHS = 64


class Stepper:
    def __init__(self, network: Network, optimizer: torch.optim.Adam, training: Training) -> None:
        self.network, self.optimizer, self.training = network, optimizer, training
        device = next(network.parameters()).device
        bf16 = training.precision == "bf16" or (training.precision == "auto" and has_fast_bf16(device))
        self.precision = torch.autocast(device.type, torch.bfloat16, enabled=bf16)
        self.total = torch.zeros((), device=device)  # of the clips' losses
        self.scheduled: tuple[float, float] | None = None
        self.module: torch.nn.Module = network
        self.graphs = None
        if workers.world() > 1:
            # A worker's clips may lack a modality, which leaves its encoder out of that step.
            self.module = DistributedDataParallel(
                network, find_unused_parameters=network.has_optional_inputs, gradient_as_bucket_view=True
            )
        elif device.type == "cuda" and network.takes_padded:
            self.graphs = _Graphs(optimizer)
            for group in optimizer.param_groups:
                group["lr"] = torch.zeros((), device=device)

    def step(self, batch: Batch, clips: int, number: int) -> None:
        """`clips` counts those of all workers."""
        if (scheduled := schedule(self.training, number)) != self.scheduled:
            set_schedule(self.optimizer, *scheduled)
            self.scheduled = scheduled
        if self.graphs is None:
            self._learn(clips, batch)
        else:
            self.graphs.run(partial(self._learn, clips), batch, scheduled[1])

    def _learn(self, clips: int, batch: Batch) -> None:
        with self.precision, any_length_attention():
            loss = self.network.losses(self.module(batch), batch.labels).sum() * (not batch.dummy)
        (loss * (workers.world() / clips)).backward()  # the workers' gradients are averaged
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.total += loss.detach()


class _Graphs:
    """A shape of batch is run eagerly once, as a warm-up, and is captured when it comes again."""

    def __init__(self, optimizer: torch.optim.Adam) -> None:
        self.optimizer, self.stream = optimizer, torch.cuda.Stream()
        self.pool = torch.cuda.graph_pool_handle()  # one for all, since nothing in it outlives a step
        self.seen: set[Hashable] = set()
        self.captured: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}

    def run(self, learn: Callable[[Batch], None], batch: Batch, constants: Hashable) -> None:
        inputs = [batch.labels, *(part for stream in batch.streams.values() for part in (stream.values, stream.mask))]
        inputs += [] if batch.baseline is None else [batch.baseline]
        key = constants, *batch.streams, *(tensor.shape for tensor in inputs)
        if key in self.captured:
            graph, places = self.captured[key]
            for place, tensor in zip(places, inputs, strict=True):
                place.copy_(tensor)
            graph.replay()
        elif key in self.seen and len(self.captured) < MOST_GRAPHS:
            graph = torch.cuda.CUDAGraph()
            self._set_capturable(True)
            with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
                learn(batch)
            self._set_capturable(False)
            self.captured[key] = graph, inputs
            graph.replay()
        else:
            self.seen.add(key)
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                learn(batch)
            torch.cuda.current_stream().wait_stream(self.stream)

    def _set_capturable(self, allowed: bool) -> None:
        """The fused kernel is the same either way. The optimiser merely warns if the flag is set in an eager step."""
        for group in self.optimizer.param_groups:
            group["capturable"] = allowed
