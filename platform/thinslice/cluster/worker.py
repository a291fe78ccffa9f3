"""What a training worker or a trial does first."""

import sys

import psutil

from thinslice.cluster.session import usable_cpus
from thinslice.config.recipe import Resources

MEMORY_SHARE = 0.3


def feature_memory(resources: Resources, sharing: int = 1) -> float:
    """The bytes of features that one of the workers on this node may keep in memory."""
    if resources.memory_gb != "auto":
        return resources.memory_gb * 1e9
    limit = 0
    if (ray := sys.modules.get("ray")) and ray.is_initialized():
        node = ray.get_runtime_context().get_node_id()
        limit = next(about["Resources"].get("memory", 0) for about in ray.nodes() if about["NodeID"] == node)
    return MEMORY_SHARE * min(psutil.virtual_memory().available, limit or float("inf")) / sharing


def set_up_torch(threads: float) -> None:
    import torch

    from thinslice.models.hardware import tune_process

    tune_process()
    torch.set_num_threads(max(1, min(int(threads), usable_cpus())))
