"""Dynamic int8 quantization of frozen linear layers, for x86 CPUs without bf16 instructions."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from thinslice.models.weights import Linear

FEW_ROWS = 4  # up to which reading the weights takes the time, so that only they are quantized


class Int8Linear(nn.Module):
    """Weights get a scale for each output, and activations one for each row, so no row affects another."""

    def __init__(self, linear: Linear | nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def _quantized(self, top: int) -> tuple[Tensor, Tensor]:
        scales = torch.maximum(self.weight.amax(1), -self.weight.amin(1)).float().clamp(min=1e-12) / top
        return (self.weight / scales[:, None]).round_().to(torch.int8), scales

    @cached_property
    def _for_few(self) -> tuple[Tensor, Tensor, Tensor]:
        weights, scales = self._quantized(127)
        return weights, torch.ones(len(scales), dtype=torch.bfloat16), scales

    @cached_property
    def _for_many(self) -> tuple[Any, Tensor, Tensor, Tensor]:
        weights, scales = self._quantized(63)  # with more, AVX2's 16-bit sums of two products would saturate
        bias = torch.zeros_like(scales) if self.bias is None else self.bias
        offsets = torch.stack([weights.sum(1, dtype=torch.int32) * scales, bias])
        return torch.ops.onednn.qlinear_prepack(weights, None), scales, torch.zeros(len(scales)).long(), offsets

    def forward(self, x: Tensor) -> Tensor:  # (..., inputs) to (..., outputs)
        rows = x.reshape(-1, x.shape[-1])
        if len(rows) <= FEW_ROWS:
            weights, ones, scales = self._for_few
            y = torch._weight_int8pack_mm(rows.bfloat16(), weights, ones) * scales
            return (y if self.bias is None else y.add_(self.bias)).view(*x.shape[:-1], -1)
        weights, scales, zeros, offsets = self._for_many
        lowest = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - lowest).clamp_(min=1e-8) / 255
        levels = torch.addcmul(0.5 - lowest / step, rows, 1 / step).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, weights, scales, zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return y.mul_(step).addmm_(torch.cat([lowest, torch.ones_like(lowest)], 1), offsets).view(*x.shape[:-1], -1)


def quantize(module: nn.Module) -> None:
    """Replace the linear layers within a `module`. Each is quantized when it is first used."""
    for name, child in module.named_children():
        if isinstance(child, Linear):
            module.set_submodule(name, Int8Linear(child))
        else:
            quantize(child)
