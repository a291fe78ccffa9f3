"""The three tasks on which the joint paper pretrains its encoders."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from thinslice.models.batch import Batch, Packed
from thinslice.models.encoders import BANDS, MASK_TOKEN, VOCABULARY, Encoder
from thinslice.models.network import Network
from thinslice.models.specs import PretrainingSpec

UNITS = 100
SPAN = 5  # steps of 40 ms, masked together


class _Pretraining(Network):
    """Its one output is the clip's loss."""

    validates_untrained = True

    def __init__(self, spec: PretrainingSpec, classes: int) -> None:
        super().__init__()
        self.encoder, self.classify = Encoder(spec.input, spec.block), nn.Linear(spec.block.width, classes)

    def pretrained(self) -> list[nn.Module]:
        return self.encoder.pretrained()

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs[:, 0]

    def _draws(self, stream: Packed, span: int = 1) -> Tensor:
        """A number from 0 to 1 for each step, the same within a span. Held-out clips get the same ones each time."""
        draws = []
        for length in stream.lengths:
            generator = None if self.training else torch.Generator().manual_seed(length)
            own = torch.rand(length // span + 1, generator=generator).repeat_interleave(span)[:length]
            draws.append(own.masked_fill(own == own.min(), 0.0))  # at least one step of each clip is masked
        return torch.cat(draws)

    def _masked_losses(self, states: Packed, targets: Tensor, masked: Tensor) -> Tensor:
        clips = torch.arange(len(states.lengths)).repeat_interleave(torch.tensor(states.lengths))[masked]
        steps, clips = masked.nonzero()[:, 0].to(targets.device), clips.to(targets.device)
        losses = F.cross_entropy(self.classify(states.values[steps]).float(), targets[steps], reduction="none")
        return losses.new_zeros(len(states.lengths)).scatter_reduce(0, clips, losses, "mean", include_self=False)[
            :, None
        ]


class HiddenUnits(_Pretraining):
    """Predict the k-means cluster of each masked 40 ms of sound, as in HuBERT's first round."""

    centres: Tensor

    def __init__(self, spec: PretrainingSpec) -> None:
        super().__init__(spec, UNITS)
        self.register_buffer("centres", torch.zeros(UNITS, 4 * BANDS))

    def _steps(self, bands: Packed) -> Packed:  # (T, 80) to (T / 4, 320)
        clips = [clip[: len(clip) // 4 * 4].view(-1, 4 * BANDS) for clip in bands.values.float().split(bands.lengths)]
        return Packed(torch.cat(clips), [len(clip) for clip in clips])

    def _units(self, steps: Tensor) -> Tensor:
        with torch.autocast(steps.device.type, enabled=False):
            return torch.cdist(steps, self.centres).argmin(1)

    def prepare(self, sample: Batch, labels: Tensor) -> None:
        self.encoder.prepare(sample.streams["audio"])
        steps = self._steps(sample.streams["audio"]).values
        self.centres.copy_(steps[torch.randint(len(steps), (UNITS,))])
        for _ in range(15):
            units = self._units(steps)[:, None].expand_as(steps)
            self.centres.scatter_reduce_(0, units, steps, "mean", include_self=False)

    def forward(self, batch: Batch) -> Tensor:
        steps = self._steps(batch.streams["audio"])
        masked = self._draws(steps, SPAN) < 0.4
        blank = self.encoder.front.standardise.mean.repeat(4)  # type: ignore[operator, union-attr]
        inputs = torch.where(masked.to(blank.device)[:, None], blank, steps.values)
        states = self.encoder(Packed(inputs.view(-1, BANDS), [4 * length for length in steps.lengths]))
        return self._masked_losses(states, self._units(steps.values), masked)


class MaskedWords(_Pretraining):
    """Predict 15% of the words. As in BERT, most are masked, some replaced and some left."""

    def __init__(self, spec: PretrainingSpec) -> None:
        super().__init__(spec, VOCABULARY)

    def tokenize(self, name: str, text: str) -> list[int]:
        return self.encoder.front.tokenize(text)  # type: ignore[operator]

    def forward(self, batch: Batch) -> Tensor:
        words = batch.streams["text"]
        draws = self._draws(words)
        on_device = draws.to(words.values.device)
        swapped = torch.where(on_device < 0.135, words.values.flip(0), words.values) if self.training else words.values
        states = self.encoder(words.with_values(swapped.masked_fill(on_device < 0.12, MASK_TOKEN)))
        return self._masked_losses(states, words.values, draws < 0.15)


class StillClasses(_Pretraining):
    """Name the class of a still picture, such as its facial expression."""

    def __init__(self, spec: PretrainingSpec) -> None:
        super().__init__(spec, spec.classes)

    def prepare(self, sample: Batch, labels: Tensor) -> None:
        self.encoder.prepare(sample.streams["face"])

    def forward(self, batch: Batch) -> Tensor:
        states = self.encoder(batch.streams["face"]).values  # one step for each still
        return F.cross_entropy(self.classify(states).float(), batch.labels[:, 0].long(), reduction="none")[:, None]


TASKS = {"audio": HiddenUnits, "text": MaskedWords, "face": StillClasses}
