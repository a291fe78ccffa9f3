"""How many workers of which kind: what is asked for, against what the cluster has or declares."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from thinslice import files
from thinslice.cluster.session import connect, is_embedded
from thinslice.config.recipe import Recipe, Resources
from thinslice.errors import Failure, InputError
from thinslice.progress import count, duration, say
from thinslice.store.home import Home


@dataclass(frozen=True)
class Capacity:
    """A cluster that scales from zero shows no worker, so it declares them in THINSLICE_DEVICE and _MAX_WORKERS."""

    cpus: list[int]  # of each live node
    gpus: int
    declared_workers: int = 0
    declared_device: str = ""

    @classmethod
    def now(cls) -> "Capacity":
        connect()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        declared = {} if is_embedded() else os.environ
        return cls(
            [int(node.get("CPU", 0)) for node in nodes],
            int(sum(node.get("GPU", 0) for node in nodes)),
            int(declared.get("THINSLICE_MAX_WORKERS", 0)),
            declared.get("THINSLICE_DEVICE", ""),
        )

    def uses_gpu(self, asked: Resources) -> bool:
        possible = self.gpus > 0 or self.declared_device == "gpu"
        if asked.device == "gpu" and not possible:
            raise InputError("device=gpu was asked for, but there is no GPU here. Leave `device` out to use the CPUs.")
        return possible and asked.device != "cpu"

    def most_workers(self, asked: Resources) -> int:
        return max(self.declared_workers, self.gpus if self.uses_gpu(asked) else sum(self.cpus))

    def training(self, recipe: Recipe) -> tuple[int, dict[str, float]]:
        """The number of training workers, and the resources of each."""
        gpu = self.uses_gpu(recipe.resources)
        # More GPUs pay for themselves only with a hub encoder to fine-tune, and a few clips each in a step.
        heavy = any(own.encoder and not own.frozen for own in recipe.inputs.values())
        workers = self.workers(
            recipe.resources, max(1, min(self.gpus * (gpu and heavy), recipe.training.batch_size // 8))
        )
        if gpu:
            return workers, {"GPU": 1, "CPU": 1}
        fitting = (size for size in range(max(self.cpus), 1, -1) if sum(cpus // size for cpus in self.cpus) >= workers)
        return workers, {"CPU": next(fitting, 1)}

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


def wait_for(bundles: list[dict[str, float]], minutes: float) -> None:
    """Ask for resources, which makes a cluster grow, and say so while they are not there."""
    if is_embedded():
        return
    group, started = placement_group(bundles), time.monotonic()
    wanted = (
        f"{count(len(bundles), 'worker')} with {', '.join(f'{size:g} {kind}' for kind, size in bundles[0].items())}"
    )
    try:
        while not group.wait(min(15, 60 * minutes + 1)):
            waited = time.monotonic() - started
            if waited > 60 * minutes:
                raise Failure(
                    f"The cluster gave no {wanted} in {duration(waited)}. Run the command again, "
                    "or raise 'wait_minutes'."
                )
            say(f"Waiting for {wanted}: {duration(waited)} so far, {minutes:g} min at most.")
    finally:
        remove_placement_group(group)


@dataclass(frozen=True)
class Sentinel:
    """A file that the driver has just written: a worker that cannot see it has another home."""

    home: Home
    place: str

    def check(self) -> None:
        if not files.exists(self.place):
            raise InputError(
                f"The worker on {ray.util.get_node_ip_address()} cannot see the home {self.home.root}. "
                "Give a home that every node reaches: --home s3://BUCKET/PATH, or a folder on a shared disk."
            )


@contextmanager
def sentinel(home: Home) -> Iterator[Sentinel]:
    """Try it on the live nodes at once. Nodes that join later try it when they get work."""
    marker = Sentinel(home, home.path(f".sentinel-{uuid.uuid4().hex}"))
    files.delete_at_exit(marker.place)
    files.write(marker.place, b"")
    try:
        if not is_embedded():
            check = ray.remote(num_cpus=0)(Sentinel.check)
            nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
            checks = [
                check.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=True)) for node in nodes
            ]
            ray.get([task.remote(marker) for task in checks])
        yield marker
    finally:
        files.delete(marker.place)
