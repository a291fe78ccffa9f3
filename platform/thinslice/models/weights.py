"""A hub model's safetensors as a tree of torch layers. Importing transformers or timm would take seconds."""

from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from thinslice.models import sources
from thinslice.models.sources import Source


class Linear(nn.Module):
    """`nn.Linear` without starting weights of its own."""

    weight: Tensor
    bias: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.register_parameter("bias", None)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


def tensors(source: Source) -> dict[str, Tensor]:
    """By name. They are mapped from the files, so only those that are used are read."""
    with sources.loading(source) as folder:
        files = sources.weight_files(folder)
        return {name: own for file in files for name, own in safetensors.torch.load_file(file).items()}


def layers(weights: Mapping[str, Tensor], eps: float = 1e-5) -> Any:
    """Modules named as in the checkpoint: a weight of one dimension is a layer norm, and of two a linear layer.

    Args:
        weights: Tensors by their dotted names. Those of other layers, such as convolutions, become attributes.
        eps: That of the layer norms.
    """
    dimensions = weights["weight"].ndim if "weight" in weights else 0
    module: nn.Module
    if dimensions == 1:
        module = nn.LayerNorm(len(weights["weight"]), eps)
    else:
        module = Linear() if dimensions == 2 else nn.Module()
    children: dict[str, dict[str, Tensor]] = {}
    for name, tensor in weights.items():
        child, _, rest = name.partition(".")
        if rest:
            children.setdefault(child, {})[rest] = tensor
        else:
            module.register_parameter(name, nn.Parameter(tensor, requires_grad=False))
    if children and all(name.isdigit() for name in children):
        return nn.ModuleList(layers(children[name], eps) for name in sorted(children, key=int))
    for name, own in children.items():
        module.add_module(name, layers(own, eps))
    return module


def under(weights: Mapping[str, Tensor], *prefixes: str) -> dict[str, Tensor]:
    """The floating-point tensors whose names start with one of the `prefixes`, without it."""
    return {
        name.removeprefix(prefix): own
        for name, own in weights.items()
        for prefix in prefixes
        if name.startswith(prefix) and torch.is_floating_point(own)
    }
