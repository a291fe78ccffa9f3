"""Transformer encoder blocks and attentive pooling, on packed sequences."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models.batch import Packed, Padded
from thinslice.models.specs import BlockSpec

ONE_BY_ONE_FROM = 96  # steps; on a CPU, longer sequences are quicker each alone than padded


def with_positions(x: Packed) -> Packed:
    """Add the sinusoids of Vaswani et al."""
    width = x.values.shape[1]
    rates = torch.exp(torch.arange(0, width, 2, device=x.values.device) * (-math.log(10_000) / width))
    angles = torch.arange(max(x.lengths), device=x.values.device)[:, None] * rates
    return x.with_values(x.values + torch.stack([angles.sin(), angles.cos()], 2).flatten(1)[x.positions])


class Dropout(nn.Dropout):
    """Gets four draws from each random number, since a CPU spends longer on the usual draws than on a layer."""

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.p or x.is_cuda or x.numel() % 4:
            return super().forward(x)
        draws = torch.empty(x.numel() // 4, dtype=torch.int64).random_(-(2**63), None).view(torch.int16).view_as(x)
        return x * (draws >= round(self.p * 2**16) - 2**15).to(x.dtype).mul_(1 / (1 - self.p))


class Block(nn.Module):
    def __init__(self, spec: BlockSpec) -> None:
        super().__init__()
        width, self.heads = spec.width, spec.heads
        self.attention_norm, self.inner_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.shrink = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.dropout = Dropout(spec.dropout)

    def forward(self, x: Packed) -> Packed:  # (N, width)
        h = x.values + self.dropout(self.mix(self._attend(x.with_values(self.qkv(self.attention_norm(x.values))))))
        return x.with_values(h + self.dropout(self.shrink(F.silu(self.expand(self.inner_norm(h))))))

    def _attend(self, qkv: Packed) -> Tensor:
        def attention(rows: Tensor, mask: Tensor | None) -> Tensor:  # (B, T, 3 * width) to (B, T, width)
            queries, keys, values = rows.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
            return F.scaled_dot_product_attention(queries, keys, values, mask).transpose(1, 2).flatten(2)

        if not (qkv.values.is_cuda or isinstance(qkv, Padded)) and max(qkv.lengths) >= ONE_BY_ONE_FROM:
            return torch.cat([attention(clip[None], None)[0] for clip in qkv.values.split(qkv.lengths) if len(clip)])
        visible = qkv.mask.clone()
        visible[:, 0] |= ~visible.any(1)  # a clip with no steps must attend to something, or its gradient is NaN
        return qkv.unpadded(attention(qkv.padded(), visible[:, None, None])).values


class Transformer(nn.Module):
    def __init__(self, spec: BlockSpec, layers: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(Block(spec) for _ in range(layers)))
        self.norm = nn.LayerNorm(spec.width)

    def forward(self, x: Packed) -> Packed:
        return x.with_values(self.norm(self.blocks(x.with_values(x.values.float())).values))


class AttentivePooling(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.score = nn.Linear(width, width), nn.Linear(width, 1, bias=False)

    def forward(self, x: Packed) -> Tensor:  # (N, width) to (B, width)
        scores = x.with_values(self.score(self.hidden(x.values).tanh()).float()).padded()  # (B, T, 1)
        return (scores.masked_fill(~x.mask[..., None], -torch.inf).softmax(1) * x.padded()).sum(1)
