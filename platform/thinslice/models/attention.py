"""Multi-head attention between projections that a pretrained model holds."""

import torch.nn.functional as F
from torch import Tensor


def split(states: Tensor, heads: int) -> Tensor:  # (B, T, width) to (B, heads, T, width / heads)
    return states.unflatten(-1, (heads, -1)).transpose(1, 2)


def attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None = None, causal: bool = False) -> Tensor:
    """From what `split` gives, back to (B, T, width)."""
    return F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=causal).transpose(1, 2).flatten(2)
