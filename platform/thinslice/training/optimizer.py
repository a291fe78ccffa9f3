"""Adam and RAdam, both on the fused kernel."""

import math
from typing import Any

import torch

from thinslice.config.recipe import Recipe
from thinslice.models.network import Network

BETA2, EPSILON = 0.999, 1e-8
HUGE = 1e9


def make_optimizer(network: Network, recipe: Recipe) -> torch.optim.Adam:
    """Adam's `weight_decay` adds l2·θ to the gradient, which is the papers' term l2·‖θ‖²/2 on each layer's weights."""
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in trained if parameter.ndim > 1], "weight_decay": recipe.l2},
        {"params": [parameter for parameter in trained if parameter.ndim <= 1]},
    ]
    return torch.optim.Adam(groups, recipe.learning_rate, (0.9, BETA2), EPSILON, fused=True)


def take_step(optimizer: torch.optim.Adam, recipe: Recipe, step: int) -> None:
    if recipe.optimizer == "radam":
        for group in optimizer.param_groups:
            group["lr"], group["eps"] = _as_radam(recipe.learning_rate, step)
    optimizer.step()
    optimizer.zero_grad()


def _as_radam(learning_rate: float, step: int) -> tuple[float, float]:
    """The rate and epsilon with which Adam's update equals RAdam's (Liu et al., 2020) at this step, from 1."""
    limit = 2 / (1 - BETA2) - 1
    length = limit - 2 * step * BETA2**step / (1 - BETA2**step)
    if length <= 5:  # plain momentum: a huge epsilon drowns the variance
        return learning_rate * HUGE, HUGE
    rectifier = math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))
    return learning_rate * rectifier, EPSILON / math.sqrt(1 - BETA2**step)
