"""BERT (Devlin et al., 2019) for inference, which is the default text encoder's architecture."""

import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models import sources, weights
from thinslice.models.attention import attend, split
from thinslice.models.sources import Source

USUAL = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}


def is_bert(source: Source) -> bool:
    return all(sources.settings(source).get(key, value) == value for key, value in USUAL.items())


class FrozenBert(nn.Module):
    def __init__(self, source: Source) -> None:
        super().__init__()
        config, named = sources.settings(source), weights.under(weights.tensors(source), "bert.", "").items()
        renamed = {name.replace(".gamma", ".weight").replace(".beta", ".bias"): own for name, own in named}
        self.embeddings, self.encoder = (
            weights.layers(weights.under(renamed, part), config.get("layer_norm_eps", 1e-12))
            for part in ("embeddings.", "encoder.")
        )
        self.heads = config["num_attention_heads"]

    def forward(self, tokens: Tensor) -> list[Tensor]:  # (B, T) to the embeddings and each layer's (B, T, width)
        own = self.embeddings
        places = own.position_embeddings.weight[: tokens.shape[1]] + own.token_type_embeddings.weight[0]
        states = [own.LayerNorm(own.word_embeddings.weight[tokens] + places)]
        for layer in self.encoder.layer:
            hidden, own, mixing = states[-1], layer.attention.self, layer.attention.output
            queries, keys, values = (split(one(hidden), self.heads) for one in (own.query, own.key, own.value))
            hidden = mixing.LayerNorm(hidden + mixing.dense(attend(queries, keys, values)))
            states.append(layer.output.LayerNorm(hidden + layer.output.dense(F.gelu(layer.intermediate.dense(hidden)))))
        return states
