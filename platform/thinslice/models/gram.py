"""The speaking-style network of Yu, Markov and Karpov (2019), built from their notation."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.config.notation import parse_network
from thinslice.models.batch import Batch
from thinslice.models.layers import BatchNorm, Convolution, Standardise
from thinslice.models.network import Network
from thinslice.models.specs import GramSpec

MFCCS = 39


class _Gram(torch.autograd.Function):
    """hᵀh. Its symmetry makes the backward pass one product instead of two."""

    @staticmethod
    def forward(ctx: Any, h: Tensor) -> Tensor:
        ctx.save_for_backward(h)
        return h.mT @ h

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        (h,) = ctx.saved_tensors
        return h @ (gradient + gradient.mT).to(h.dtype)


class GramNetwork(Network):
    takes_padded = True
    triangle: Tensor

    def __init__(self, spec: GramSpec) -> None:
        super().__init__()
        before, self.pooling, after = parse_network(spec.notation)
        self.features, self.targets, self.standardise = Standardise(MFCCS), Standardise(spec.outputs), spec.standardise
        self.over_time, self.over_clip, width = nn.ModuleList(), nn.ModuleList(), MFCCS
        for kind, size in before:
            if kind == "B":
                self.over_time.append(BatchNorm(width))
            else:
                self.over_time.append(
                    Convolution(width, size) if kind == "C" else nn.GRU(width, size, batch_first=True)
                )
                width = size
        if self.pooling == "G":
            rows, columns = torch.tril_indices(width, width)
            self.register_buffer("triangle", rows * width + columns, persistent=False)
            width = len(rows)
        for kind, _ in after:
            self.over_clip.append(BatchNorm(width) if kind == "B" else nn.Linear(width, spec.dense))
            width = width if kind == "B" else spec.dense
        self.dropout = nn.Dropout(spec.dropout)
        self.output = nn.Linear(width, spec.outputs)

    def prepare(self, sample: Batch, labels: Tensor) -> None:
        self.features.fit(sample.streams["audio"].values)
        self.targets.fit(labels)
        if not self.standardise:
            self.targets.spread.fill_(1.0)  # the output layer still starts from the training mean

    def forward(self, batch: Batch) -> Tensor:
        audio = batch.streams["audio"]
        mask = audio.mask  # (B, T)
        h = audio.masked(self.features(audio.padded()))  # (B, T, 39)
        for layer in self.over_time:
            if isinstance(layer, Convolution):
                h = audio.masked(F.relu(layer(h)))  # (B, T, f)
            elif isinstance(layer, BatchNorm):
                real = mask.flatten() & (not batch.dummy)
                h = audio.masked(layer(h.flatten(0, 1), real).view_as(h).relu())
            else:
                h = audio.masked(layer(h.float())[0])

        # The paper's clips are all of one length. Dividing by the real steps lets ours be of any.
        steps = mask.sum(1, keepdim=True)
        if self.pooling == "G":
            s = _Gram.apply(h).flatten(1).index_select(1, self.triangle).float() / steps  # (B, f (f + 1) / 2)
        elif self.pooling == "P":
            s = h.sum(1, dtype=torch.float32) / steps  # (B, f)
        else:
            s = h.masked_fill(~mask[..., None], -torch.inf).amax(1)  # (B, f)

        for layer in self.over_clip:
            if isinstance(layer, BatchNorm):
                s = F.relu(layer(s, s.new_zeros(len(s)) if batch.dummy else None))
            else:
                s = self.dropout(F.relu(layer(s)))  # (B, 512)
        return self.output(s).float() * self.targets.spread + self.targets.mean  # (B, traits)

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean squared error. The optimiser adds the L2 term."""
        errors = (outputs - labels.nan_to_num()) * ~labels.isnan() / self.targets.spread
        return errors.square().mean(1)
