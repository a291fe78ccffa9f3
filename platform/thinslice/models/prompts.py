"""Zero-shot judgements by CLIP (Radford et al., 2021): whether a picture is nearer to one text or to another."""

from functools import cache

import safetensors
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models import sources
from thinslice.models.sources import Source


def probability(source: Source, tokens: Tensor, yes: tuple[str, ...], no: tuple[str, ...]) -> Tensor:
    """For each picture, that the texts `yes` describe it rather than `no`.

    Args:
        source: A model of the family `open_clip`.
        tokens: The class token of its last layer, normalised without weights: (pictures, width).
        yes: Wordings of one answer, whose embeddings are averaged.
        no: Those of the other.
    """
    scale, shift, projection, direction = _judge(source, yes, no)
    return (F.normalize((tokens * scale + shift) @ projection, dim=-1) @ direction).sigmoid()


@cache
@torch.inference_mode()
def _judge(source: Source, yes: tuple[str, ...], no: tuple[str, ...]) -> tuple[Tensor, ...]:
    from tokenizers import Tokenizer

    with sources.loading(source) as folder:
        tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
        with safetensors.safe_open(f"{folder}/{sources.OWN_WEIGHTS['open_clip']}", "pt") as file:
            wanted = (key for key in file.keys() if not key.startswith("visual.transformer"))  # noqa: SIM118
            weights = {key: file.get_tensor(key).float() for key in wanted}
    config = sources.settings(source, sources.OPEN_CLIP_CONFIG)["model_cfg"]
    texts = [_embed([tokenizer.encode(text).ids for text in own], weights, config).mean(0) for own in (yes, no)]
    direction = weights["logit_scale"].exp() * (F.normalize(texts[0], dim=0) - F.normalize(texts[1], dim=0))
    return *(weights[f"visual.{name}"] for name in ("ln_post.weight", "ln_post.bias", "proj")), direction


def _embed(texts: list[list[int]], weights: dict[str, Tensor], config: dict) -> Tensor:
    """CLIP's text tower, which timm leaves out: causal pre-norm blocks, read at the last token."""
    tokens = nn.utils.rnn.pad_sequence(list(map(torch.tensor, texts)), batch_first=True)
    width, heads = config["text_cfg"]["width"], config["text_cfg"]["heads"]
    hidden = weights["token_embedding.weight"][tokens] + weights["positional_embedding"][: tokens.shape[1]]
    activation = (lambda x: x * (1.702 * x).sigmoid()) if config.get("quick_gelu") else F.gelu
    block = nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, activation, batch_first=True, norm_first=True)
    names = {"self_attn": "attn", "linear1": "mlp.c_fc", "linear2": "mlp.c_proj", "norm1": "ln_1", "norm2": "ln_2"}
    parts = {key: key.split(".", 1) for key in block.state_dict()}
    for layer in range(config["text_cfg"]["layers"]):
        own = {key: weights[f"transformer.resblocks.{layer}.{names[a]}.{b}"] for key, (a, b) in parts.items()}
        block.load_state_dict(own, assign=True)
        hidden = block(hidden, nn.Transformer.generate_square_subsequent_mask(tokens.shape[1]), is_causal=True)
    last = hidden[range(len(texts)), [len(text) - 1 for text in texts]]
    normed = F.layer_norm(last, [width], weights["ln_final.weight"], weights["ln_final.bias"])
    return F.normalize(normed @ weights["text_projection"], dim=-1)
