"""CLIP's two towers (Radford et al., 2021), from a checkpoint of OpenCLIP's."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models import hub, sources, weights
from thinslice.models.attention import attend, split
from thinslice.models.sources import Source

HEAD_WIDTH = 64


def _layers(source: Source, prefix: str) -> Any:
    named = weights.under(weights.tensors(source), prefix).items()
    return weights.layers({name.replace("in_proj_", "in_proj."): own.float() for name, own in named})


def _config(source: Source) -> dict[str, Any]:
    return sources.settings(source, sources.OPEN_CLIP_CONFIG)["model_cfg"]


def _states(tower: Any, hidden: Tensor, heads: int, quick_gelu: bool, causal: bool) -> Iterator[Tensor]:
    """After each pre-norm block: (B, tokens, width)."""
    for block in tower.transformer.resblocks:
        queries, keys, values = (split(own, heads) for own in block.attn.in_proj(block.ln_1(hidden)).chunk(3, -1))
        hidden = hidden + block.attn.out_proj(attend(queries, keys, values, causal=causal))
        inner = block.mlp.c_fc(block.ln_2(hidden))
        hidden = hidden + block.mlp.c_proj(inner * (1.702 * inner).sigmoid_() if quick_gelu else F.gelu(inner))
        yield hidden


class ImageTower(nn.Module):
    def __init__(self, source: Source) -> None:
        super().__init__()
        self.tower, config = _layers(source, "visual.").requires_grad_(), _config(source)
        self.num_features, self.quick_gelu = config["vision_cfg"]["width"], bool(config.get("quick_gelu"))
        self.heads = self.num_features // config["vision_cfg"].get("head_width", HEAD_WIDTH)
        del self.tower.ln_post, self.tower.proj

    def forward(self, pixels: Tensor) -> list[Tensor]:  # (B, 3, height, width) to each layer's (B, tokens, width)
        tower = self.tower
        grid = F.conv2d(pixels, tower.conv1.weight, stride=tower.conv1.weight.shape[-1])
        first, rest = tower.positional_embedding[0], tower.positional_embedding[1:].float()
        square = rest.T.unflatten(1, (round(len(rest) ** 0.5), -1))[None]
        places = F.interpolate(square, grid.shape[2:], mode="bicubic", antialias=True).to(grid.dtype)
        class_tokens = (tower.class_embedding + first).expand(len(grid), 1, -1)
        hidden = tower.ln_pre(torch.cat([class_tokens, (grid + places).flatten(2).mT], 1))
        return list(_states(tower, hidden, self.heads, self.quick_gelu, causal=False))


def probability(source: Source, tokens: Tensor, yes: tuple[str, ...], no: tuple[str, ...]) -> Tensor:
    """For each picture, that the texts `yes` describe it rather than `no`: a zero-shot judgement.

    Args:
        source: A model of the family `open_clip`.
        tokens: The class token of its last layer, normalised without weights: (pictures, width).
        yes: Wordings of one answer, whose embeddings are averaged.
        no: Those of the other.
    """
    scale, shift, projection, direction = _zero_shot_head(source, yes, no)
    return (F.normalize((tokens * scale + shift) @ projection, dim=-1) @ direction).sigmoid()


@cache
@torch.inference_mode()
def _zero_shot_head(source: Source, yes: tuple[str, ...], no: tuple[str, ...]) -> tuple[Tensor, ...]:
    model, config = _layers(source, ""), _config(source)
    texts = [torch.tensor(hub.tokenizer(source).encode(text).ids) for text in (*yes, *no)]
    tokens = nn.utils.rnn.pad_sequence(texts, batch_first=True)
    hidden = model.token_embedding.weight[tokens] + model.positional_embedding[: tokens.shape[1]]
    *_, hidden = _states(model, hidden, config["text_cfg"]["heads"], bool(config.get("quick_gelu")), causal=True)
    last = model.ln_final(hidden[range(len(texts)), [len(text) - 1 for text in texts]])
    embedded = F.normalize(last @ model.text_projection, dim=-1).split([len(yes), len(no)])
    first, second = (F.normalize(own.mean(0), dim=0) for own in embedded)
    norm = model.visual.ln_post
    return norm.weight, norm.bias, model.visual.proj, model.logit_scale.exp() * (first - second)
