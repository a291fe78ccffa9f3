"""Adam and RAdam, both on the fused kernel."""

import math
from typing import Any

import torch

from thinslice.config.recipe import Training
from thinslice.models.network import Network

BETA2, EPSILON = 0.999, 1e-8
HUGE = 1e9
HUB_LR_SCALE = 0.1  # at the full learning rate, pretrained weights forget what they knew


def make_optimizer(network: Network, training: Training) -> torch.optim.Adam:
    """Adam's `weight_decay` adds l2·θ to the gradient, which is the papers' term l2·‖θ‖²/2 on each layer's weights."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    from_the_hub = {parameter for part in network.pretrained() for parameter in part.parameters()}
    groups: list[dict[str, Any]] = [
        {
            "params": [own for own in trained if (own.ndim > 1, own in from_the_hub) == (weights, pretrained)],
            "weight_decay": training.l2 * weights,
            "lr_scale": HUB_LR_SCALE if pretrained else 1.0,
        }
        for weights in (True, False)
        for pretrained in (True, False)
    ]
    groups = [group for group in groups if group["params"]]
    return torch.optim.Adam(groups, training.learning_rate, (0.9, BETA2), EPSILON, fused=True)


def schedule(training: Training, step: int) -> tuple[float, float]:
    """The rate and epsilon for Adam at this step, from 1. They can make its update RAdam's (Liu et al., 2020)."""
    if training.optimizer == "adam":
        return training.learning_rate, EPSILON
    limit = 2 / (1 - BETA2) - 1
    length = limit - 2 * step * BETA2**step / (1 - BETA2**step)
    if length <= 5:  # plain momentum: a huge epsilon drowns the variance
        return training.learning_rate * HUGE, HUGE
    rectifier = math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    return training.learning_rate * rectifier, EPSILON


def set_schedule(optimizer: torch.optim.Adam, rate: float, epsilon: float) -> None:
    for group in optimizer.param_groups:
        if isinstance(group["lr"], torch.Tensor):  # a CUDA graph reads it there
            group["lr"].fill_(rate * group["lr_scale"])
        else:
            group["lr"] = rate * group["lr_scale"]
        group["eps"] = epsilon
