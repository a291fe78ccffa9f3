"""Adam and RAdam, both on the fused kernel."""

import math
from typing import Any

import torch

from thinslice.config.recipe import Recipe
from thinslice.models.network import Network

BETA2, EPSILON = 0.999, 1e-8
HUGE = 1e9
FROM_THE_HUB, HUB_PACE = ".front.encoder.", 0.1  # at the full learning rate, pretrained weights forget what they knew


def make_optimizer(network: Network, recipe: Recipe) -> torch.optim.Adam:
    """Adam's `weight_decay` adds l2·θ to the gradient, which is the papers' term l2·‖θ‖²/2 on each layer's weights."""
    trained = [(name, parameter) for name, parameter in network.named_parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {
            "params": [own for name, own in trained if (own.ndim > 1, FROM_THE_HUB in name) == (weights, pretrained)],
            "weight_decay": recipe.l2 * weights,
            "pace": HUB_PACE if pretrained else 1.0,
        }
        for weights in (True, False)
        for pretrained in (True, False)
    ]
    return torch.optim.Adam(groups, recipe.learning_rate, (0.9, BETA2), EPSILON, fused=True)


def take_step(optimizer: torch.optim.Adam, recipe: Recipe, step: int) -> None:
    rate, epsilon = (
        _as_radam(recipe.learning_rate, step) if recipe.optimizer == "radam" else (recipe.learning_rate, EPSILON)
    )
    for group in optimizer.param_groups:
        group["lr"], group["eps"] = rate * group["pace"], epsilon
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
