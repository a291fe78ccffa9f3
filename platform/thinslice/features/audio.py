"""Features of the sound: spectra, samples, and a frozen encoder's states."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from thinslice.config.schema import Count, Positive, validated
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Extractor, Row
from thinslice.media.recording import FULL_SCALE, RATE, Recording, Sound
from thinslice.models.sources import Source

if TYPE_CHECKING:
    from torch import Tensor


def _sound(recording: Recording) -> Sound:
    assert recording.sound
    return recording.sound


def _stretches(sound: Sound) -> np.ndarray:
    """The times of the unbroken stretches. Frames follow each other evenly within those, so need none of their own."""
    firsts = np.array([first for first, _ in sound.cuts])
    return sound.times(firsts, np.append(firsts[1:], sound.samples))


@validated
class Mfcc(Extractor):
    """13 MFCCs with their first and second derivatives: 25 ms every 10 ms."""

    kind: Literal["mfcc"] = "mfcc"
    modality = "audio"

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        from thinslice.features.spectra import mfcc

        row.values, row.times = mfcc(_sound(recording)), _stretches(_sound(recording))


@validated
class LogMel(Extractor):
    """80 log-mel bands: 25 ms every 10 ms."""

    kind: Literal["logmel"] = "logmel"
    modality = "audio"

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        from thinslice.features.spectra import log_mel

        row.values, row.times = log_mel(_sound(recording)), _stretches(_sound(recording))


@validated
class Waveform(Extractor):
    """16 kHz samples, for fine-tuning a hub encoder."""

    kind: Literal["waveform"] = "waveform"
    modality = "audio"

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        sound = _sound(recording)
        row.values, row.times = (sound.read(0, sound.samples) * FULL_SCALE).astype(np.int16)[:, None], _stretches(sound)


@validated
class AudioStates(Extractor):
    """A frozen encoder over overlapping windows: a step for each half of a window, and a summary of its layers."""

    kind: Literal["audio_states"] = "audio_states"
    encoder: Source
    window_seconds: Annotated[int, Field(ge=1, le=30)] = 5
    """The encoder reads windows of one length, so that a state never depends on a clip's length."""
    depth: Count = 0
    """The encoder's layers that are run; 0 for all."""
    std_every: Count = 2
    """The summary has every layer's mean, and the standard deviation of every so many; 0 for none."""
    max_steps: Positive = 128
    """A longer clip's steps are pooled more coarsely."""
    modality, cost, uses_encoder = "audio", 0.03, True

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        import torch

        from thinslice.features import frozen
        from thinslice.models.hub import window_starts

        sound, size = _sound(recording), self.window_seconds * RATE
        starts, steps, sums = window_starts(sound.samples, size), [], torch.zeros(())
        for batch in frozen.batches(starts, on_cpu=4):
            moments = self._moments(np.stack([sound.looped(start, size) for start in batch]))
            sums = sums + moments.double().sum(1)
            steps.append(frozen.across_layers(moments[0]))
        mean, mean_square = sums / (2 * len(starts))
        std = (mean_square - mean.square()).clamp(min=0).sqrt()
        halves = (np.add.outer(starts, [0, size // 2]) % sound.samples).ravel()
        summary = [mean, std[:: self.std_every]] if self.std_every else [mean]
        frozen.fill(row, torch.cat(steps), sound.times(halves, halves + size // 2), summary, self.max_steps)

    def _moments(self, windows: np.ndarray) -> "Tensor":
        """The mean and the mean square of the states: (2, halves of windows, layers, width)."""
        import torch

        from thinslice.features import frozen

        layers = frozen.run(frozen.audio_encoder(self.encoder), torch.from_numpy(windows), self.depth)
        halves = (layer.float().unflatten(1, (2, -1)).flatten(0, 1) for layer in layers)  # (halves, frames, width)
        return torch.stack([torch.stack([states.mean(1), states.square().mean(1)]) for states in halves], dim=2)
