"""The multimodal transformer of Masumura et al., with one head for each set of traits."""

import torch
from torch import Tensor, nn

from thinslice.models.batch import Batch, concatenate_in_time
from thinslice.models.encoders import Encoder
from thinslice.models.network import Network
from thinslice.models.specs import JointSpec
from thinslice.models.transformer import AttentivePooling, Transformer

ORDER = ("audio", "text", "face")  # the paper's A, T, V


class JointNetwork(Network):
    order: Tensor
    shares: Tensor

    def __init__(self, spec: JointSpec) -> None:
        super().__init__()
        heads, width, self.residual = spec.heads, spec.block.width, spec.residual
        names = sorted(spec.inputs, key=lambda name: ORDER.index(spec.inputs[name].modality))
        self.encoders = nn.ModuleDict({name: Encoder(spec.inputs[name], spec.block) for name in names})
        self.segments = nn.ParameterDict({name: 0.02 * torch.randn(width) for name in names})
        self.fusion = Transformer(spec.block, spec.fusion_layers)
        self.pooling = AttentivePooling(width)
        self.heads = nn.ModuleDict({head: nn.Linear(width, heads.count(head)) for head in dict.fromkeys(heads)})
        self.has_optional_inputs = len(names) > 1
        self.columns = {head: [column for column, own in enumerate(heads) if own == head] for head in self.heads}
        self.register_buffer("order", torch.tensor(sum(self.columns.values(), [])).argsort(), persistent=False)
        self.register_buffer("shares", torch.tensor([1 / heads.count(head) for head in heads]), persistent=False)
        self.takes_padded = all(getattr(own, "is_timm", False) for own in self.pretrained())

    def pretrained(self) -> list[nn.Module]:
        return [own for encoder in self.encoders.values() for own in encoder.pretrained()]  # type: ignore[operator]

    @torch.no_grad()
    def prepare(self, sample: Batch, labels: Tensor) -> None:
        """Start from the training mean, or from the baseline."""
        for name, encoder in self.encoders.items():
            encoder.prepare(sample.streams.get(name))  # type: ignore[operator]
        start = labels.nanmean(0).nan_to_num(0.5).logit(1e-3)
        for head, columns in self.columns.items():
            self.heads[head].weight.mul_(0.0 if self.residual else 0.1)  # type: ignore[operator]
            self.heads[head].bias.copy_(0.0 * start[columns] if self.residual else start[columns])  # type: ignore[operator]

    def tokenize(self, name: str, text: str) -> list[int]:
        return self.encoders[name].front.tokenize(text)  # type: ignore[operator, union-attr]

    def forward(self, batch: Batch) -> Tensor:
        parts = []
        for name, encoder in self.encoders.items():
            if name in batch.streams:
                x = encoder(batch.streams[name])  # A, T or V: (steps, width)
                parts.append(x.with_values(x.values + self.segments[name]))  # equation 3
        h = self.pooling(self.fusion(concatenate_in_time(parts)))  # equations 2, 4 and 5: (B, width)
        with torch.autocast(h.device.type, enabled=False):
            logits = torch.cat([head(h.float()) for head in self.heads.values()], 1)[:, self.order]  # (B, traits)
            if batch.baseline is not None:
                logits = logits + batch.baseline.logit(1e-3)
            return logits.sigmoid()  # equations 6 and 7

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Equation 9: each head's mean absolute error, summed over the heads."""
        return ((outputs - labels.nan_to_num()).abs() * ~labels.isnan() * self.shares).sum(1)
