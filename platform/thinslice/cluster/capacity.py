"""How many workers of which kind: what is asked for, against what the cluster has or declares."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from thinslice.cluster.session import connect, is_embedded
from thinslice.cluster.waiting import Bundle, live_nodes, wait_for
from thinslice.config.recipe import Recipe, Resources
from thinslice.errors import InputError
from thinslice.models.device import Gpu, local_gpu, no_gpu
from thinslice.progress import count, say

GIGABYTES_AN_ENCODER, MOST_ENCODERS_A_GPU = 5, 4

_gpus: dict[str, Gpu] = {}  # by node. One that is gone stays, or its kind would be asked for again.


def on_node(node: dict[str, Any], call: Callable[[], Any], **options: Any) -> Any:
    """Start a `call` on a `node` that `live_nodes` gave, with Ray's `options` for a task, and return its reference."""
    strategy = NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
    return ray.remote(num_cpus=0, scheduling_strategy=strategy, **options)(lambda: call()).remote()


def _tried_gpus(nodes: list[dict[str, Any]]) -> Gpu:
    """The worst of them. Ray also counts Apple silicon, and cards whose driver is too old for this torch."""
    new = [node for node in nodes if node["Resources"].get("GPU") and node["NodeID"] not in _gpus]
    for node, gpu in zip(new, ray.get([on_node(node, local_gpu, max_calls=1) for node in new]), strict=True):
        _gpus[node["NodeID"]] = gpu
        if gpu.problem:
            say(f"torch cannot use the GPU of {node['NodeManagerHostname']}: {gpu.problem}.")
    return min(_gpus.values(), key=lambda gpu: gpu.gigabytes, default=Gpu(""))


@dataclass(frozen=True)
class Capacity:
    """A cluster that scales from zero shows no worker, so it declares them in THINSLICE_DEVICE and _MAX_WORKERS."""

    cpus: list[int]  # of each live node
    gpus: int
    declared_workers: int = 0
    declared_device: str = ""
    gpu: Gpu = Gpu("")

    @classmethod
    def now(cls, asked: Resources) -> "Capacity":
        connect()
        nodes, declared = live_nodes(), {} if is_embedded() else os.environ
        return cls(
            [int(node["Resources"].get("CPU", 0)) for node in nodes],
            int(sum(node["Resources"].get("GPU", 0) for node in nodes)),
            int(declared.get("THINSLICE_MAX_WORKERS", 0)),
            declared.get("THINSLICE_DEVICE", ""),
            Gpu("") if asked.device == "cpu" else _tried_gpus(nodes),
        )

    def uses_gpu(self, asked: Resources) -> bool:
        """The one decision on the device, which each worker is told."""
        problem = self.gpu.problem if self.gpus or self.declared_device == "gpu" else "Ray sees none"
        if asked.device == "gpu" and problem:
            raise no_gpu(problem)
        return not problem and asked.device != "cpu"

    @property
    def encoders_a_gpu(self) -> int:
        """An encoder takes one clip at a time, so several share a GPU to keep it busy."""
        return max(1, min(MOST_ENCODERS_A_GPU, int(self.gpu.gigabytes // GIGABYTES_AN_ENCODER)))

    def most_workers(self, asked: Resources) -> int:
        return max(self.declared_workers, self.gpus if self.uses_gpu(asked) else sum(self.cpus))

    def training(self, recipe: Recipe) -> list[Bundle]:
        """The resources of each training worker."""
        gpu = self.uses_gpu(recipe.resources)
        # More GPUs pay for themselves only with a hub encoder to fine-tune, and a few clips each in a step.
        heavy = any(own.encoder and not own.is_frozen for own in recipe.inputs.values())
        workers = self.workers(
            recipe.resources, max(1, min(self.gpus * (gpu and heavy), recipe.training.batch_size // 8))
        )
        if gpu:
            return [{"GPU": 1, "CPU": 1}] * workers
        fitting = (size for size in range(max(self.cpus), 1, -1) if sum(cpus // size for cpus in self.cpus) >= workers)
        return [{"CPU": next(fitting, 1)}] * workers

    def workers(self, asked: Resources, default: int = 0) -> int:
        gpu, most = self.uses_gpu(asked), self.most_workers(asked)
        workers = default if asked.workers == "auto" else asked.workers
        if workers > most:
            raise InputError(
                f"workers={workers} can never be met: there {'is' if most == 1 else 'are'} at most "
                f"{count(most, 'GPU' if gpu else 'CPU')} for them. Ask for fewer."
                + ("" if is_embedded() else " A cluster that can grow says so in THINSLICE_MAX_WORKERS.")
            )
        return workers


def acquire(asked: Resources, plan: Callable[[Capacity], list[Bundle]]) -> tuple[Capacity, list[Bundle]]:
    """Wait for the bundles that a `plan` wants, and plan anew with the nodes that came: their CPUs, and their GPUs.

    Args:
        asked: The recipe's resources.
        plan: Gives the bundles for a capacity.
    """
    bundles = plan(Capacity.now(asked))
    while True:
        wait_for(bundles, asked.wait_minutes)
        capacity, before = Capacity.now(asked), bundles
        if (bundles := plan(capacity)) == before:
            return capacity, bundles
