"""Layers that both networks use. None lets padding, or another clip, change a clip's result."""

from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn


class Standardise(nn.Module):
    """Subtracts the training clips' mean and divides by their spread."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def fit(self, values: Tensor, floor: float = 0.01) -> None:  # (N, width); NaN is missing
        values = values.float()
        known = values.isnan().logical_not_().float().sum(0)
        self.mean.copy_((values.nansum(0) / known).nan_to_num(0.5))
        spread = ((values - self.mean).square_().nansum(0) / known).sqrt().nan_to_num(1.0)
        self.spread.copy_(spread.clamp(min=floor * float(spread.mean()) + 1e-6))

    def forward(self, values: Tensor) -> Tensor:
        return values.float().sub(self.mean).div_(self.spread)


class Convolution(nn.Module):
    """Kernel 3, stride 1, "same" zero padding, with the channels last: far quicker on a CPU than `Conv1d`."""

    def __init__(self, width: int, filters: int) -> None:
        super().__init__()
        self.kernel = nn.Linear(3 * width, filters)

    def forward(self, x: Tensor) -> Tensor:  # (B, T, width) to (B, T, filters)
        kernel = self.kernel.weight.unflatten(1, (1, 3, -1)).permute(0, 3, 1, 2)
        return F.conv2d(x[:, None].permute(0, 3, 1, 2), kernel, self.kernel.bias, padding=(0, 1)).squeeze(2).mT


class FoldedNorm(nn.Module):
    """A convolution and a batch norm with fixed statistics, as one convolution. Both still learn."""

    def __init__(self, convolution: nn.Conv2d, norm: Any) -> None:
        super().__init__()
        self.convolution, self.scale, self.shift = convolution, norm.weight, norm.bias
        self.mean, self.spread = nn.Buffer(norm.running_mean), nn.Buffer((norm.running_var + norm.eps).sqrt())

    def forward(self, x: Tensor) -> Tensor:
        own, gain = self.convolution, self.scale / self.spread
        weight, bias = own.weight * gain[:, None, None, None], self.shift - self.mean * gain
        return F.conv2d(x, weight, bias, own.stride, own.padding, own.dilation, own.groups)


class _SumOverWorkers(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        dist.all_reduce(total := values.contiguous().clone())
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _SumOverWorkers.apply(gradient)


class BatchNorm(nn.BatchNorm1d):
    """Batch norm over the real rows of all workers. `SyncBatchNorm` refuses CPUs, and knows nothing of padding."""

    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def forward(self, x: Tensor, real: Tensor | None = None) -> Tensor:  # type: ignore[override]  # (N, width), (N,)
        x = x.float()
        shared = dist.is_initialized() and dist.get_world_size() > 1
        if not self.training or (real is None and not shared):
            return super().forward(x)
        total = _SumOverWorkers.apply if shared else (lambda values: values)
        weights = (x.new_ones(len(x)) if real is None else real.float())[:, None]
        sums = total(torch.cat([(x * weights).sum(0), weights.sum(0)]))
        count = sums[-1]
        mean = sums[:-1] / count
        variance = total(((x - mean).square() * weights).sum(0)) / count
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1).clamp(min=1), self.momentum)
        return (x - mean) * (self.weight * (variance + self.eps).rsqrt()) + self.bias
