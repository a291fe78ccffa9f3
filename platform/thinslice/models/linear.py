"""The linear model that ridge regression fits: a score from each input's summary, mixed for those that a clip has."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from thinslice.models.layers import Standardise


class LinearModel(nn.Module):
    mean: Tensor  # (traits,)
    mixing: Tensor  # (sets of inputs, inputs, traits); bit m of the set says whether input m is there
    sharing: Tensor  # (traits, traits): what a trait with few labels borrows from those with many

    def __init__(self, summaries: Mapping[str, int], traits: int) -> None:
        super().__init__()
        self.inputs = sorted(summaries)
        self.standardise = nn.ModuleList(Standardise(summaries[name]) for name in self.inputs)
        self.linear = nn.ModuleList(nn.Linear(summaries[name], traits) for name in self.inputs)
        self.register_buffer("mean", torch.zeros(traits))
        self.register_buffer("mixing", torch.zeros(2 ** len(summaries), len(summaries), traits))
        self.register_buffer("sharing", torch.eye(traits))
        self.requires_grad_(False)

    def forward(self, clips: Sequence[Mapping[str, np.ndarray]]) -> Tensor:  # each clip's summaries to (B, traits)
        parts = torch.full((len(clips), len(self.inputs), len(self.mean)), torch.nan, device=self.mean.device)
        for m, name in enumerate(self.inputs):
            if rows := [row for row, clip in enumerate(clips) if name in clip]:
                summaries = torch.from_numpy(np.stack([clips[row][name] for row in rows])).to(parts.device)
                parts[rows, m] = self.linear[m](self.standardise[m](summaries))
        return self.mix(parts)

    def novelty(self, name: str, summary: np.ndarray) -> float:
        """The mean square of a standardised summary: about 1 for a clip like the training clips."""
        standardise = self.standardise[self.inputs.index(name)]
        return float(standardise(torch.from_numpy(summary).to(self.mean.device)).square().mean())

    def mix(self, parts: Tensor) -> Tensor:  # (B, inputs, traits), NaN where absent, to (B, traits)
        bits = 2 ** torch.arange(parts.shape[1], device=parts.device)
        present = (~parts.isnan().all(2) * bits).sum(1)
        return self.mean + (self.mixing[present] * parts.nan_to_num()).sum(1) @ self.sharing
