"""A frozen encoder's states over windows of the sound."""

import dataclasses
import math
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from thinslice.config.schema import Amount, Count, Positive, validated
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Extractor, Row
from thinslice.media.recording import RATE, Recording, Sound
from thinslice.models import sources
from thinslice.models.sources import Source

if TYPE_CHECKING:
    from torch import Tensor

TOLERANCE = 1.05  # a clip that is so many times as long as its windows together needs no further one
FEW_WINDOWS = 8
FRAME_PAIR = 640  # samples. Each half of a window has a whole number of the encoder's frames.
SECONDS_A_BATCH = 20
MOMENT, MOST_MOMENTS = RATE // 2, 2000  # of a course: samples in each, unless that makes more


class _Moments(NamedTuple):
    steps: "Tensor"  # the mean of each half of a window: (halves, layers, width)
    mean: "Tensor"  # (layers, width)
    std: "Tensor"
    course: "Tensor | None"  # the mean and the mean square of short stretches: (windows, stretches, 2, layers, width)


@validated
class AudioStates(Extractor):
    """A frozen encoder over windows: a step for each half of a window, and a summary of its layers."""

    kind: Literal["audio_states"] = "audio_states"
    encoder: Source
    window_seconds: Annotated[int, Field(ge=1, le=30)] = 5
    windows: Literal["looped", "overlapping", "whole"] = "looped"
    """The first two wrap round at the clip's end, so no state tells its length. `whole` reads a short clip as it is."""
    lengths: tuple[Amount, Amount] | None = None
    """In a model: the shortest and the longest training clip. `whole` loops or cuts other clips to lie between them."""
    depth: Count = 7
    """The most layers that are run; 0 for all."""
    states: Literal["units", "outputs"] = "units"
    """Of each layer: every fourth of its feed-forward units, which only Whisper gives, or its output."""
    std_every: Count = 0
    """The summary has every layer's mean, and the standard deviation of every so many; 0 for none."""
    quick: bool = True
    """Run Whisper in int8 where that is the CPU's quickest precision."""
    max_steps: Positive = 128
    """A longer clip's steps are pooled more coarsely."""
    modality, cost, uses_encoder = "audio", 0.03, True

    @property
    def layers_needed(self) -> float:
        return self.depth or math.inf

    def trained_on(self, seconds: list[float]) -> Self:
        lengths = (min(seconds), max(seconds)) if seconds else None
        return dataclasses.replace(self, lengths=lengths) if self.windows == "whole" else self

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        from thinslice.features import frozen

        assert recording.sound
        sound, (starts, size) = recording.sound, self.placed(recording.sound.samples)
        key = self.encoder, self.quick, self.states, size, *starts
        if key not in recording.encoded:
            recording.encoded[key] = self._moments(sound, starts, size, recording.keeps_course)
        steps, mean, std, course = recording.encoded[key]
        has_units = self.states == "units" and sources.family(self.encoder) == "whisper"
        layers = slice(self.depth + (not has_units) if self.depth else None)  # outputs start with the layers' input
        summary = [mean[layers], std[layers][:: self.std_every]] if self.std_every else [mean[layers]]
        halves = (np.add.outer(starts, [0, size // 2]) % sound.samples).ravel()
        times = sound.times(halves, halves + size // 2)
        frozen.fill(row, frozen.across_layers(steps[:, layers]), times, summary, self.max_steps)
        if course is not None:
            middles = (np.add.outer(starts, (np.arange(course.shape[1]) + 0.5) * size / course.shape[1])).astype(int)
            means, squares = course.flatten(0, 1)[:, :, layers].unbind(1)
            spreads = (squares - 2 * mean[layers] * means) / (2 * std[layers]).clamp(min=1e-6)  # d std, to first order
            parts = [means, spreads[:, :: self.std_every]] if self.std_every else [means]
            samples = middles.ravel() % sound.samples
            row.course = frozen.course(sound.times(samples, samples + 1)[:, 0], parts)

    def placed(self, samples: int) -> tuple[list[int], int]:
        """The first sample of each window over so many `samples`, and the windows' size."""
        from thinslice.models.hub import window_starts

        size = self.window_seconds * RATE
        if self.windows == "overlapping":
            return window_starts(samples, size), size
        if self.windows == "looped":
            count = math.ceil(samples / size / TOLERANCE)
            # A power of two gives a clip played twice over the same windows as the clip.
            count = 2 ** math.ceil(math.log2(count)) if count < FEW_WINDOWS else math.ceil(samples / size)
            return [number * samples // count for number in range(count)], size
        shortest, longest = (round(seconds * RATE) for seconds in self.lengths or (0, self.window_seconds))
        usual = shortest / TOLERANCE <= samples <= longest * TOLERANCE
        size = min(size, samples if usual else np.clip(samples, shortest, longest))
        size = max(1, int(size) // FRAME_PAIR) * FRAME_PAIR
        count = math.ceil(samples / size - (TOLERANCE - 1))
        return np.linspace(0, max(0, samples - size), max(1, count)).astype(int).tolist(), size

    def _moments(self, sound: Sound, starts: list[int], size: int, with_course: bool) -> _Moments:
        import torch

        from thinslice.features import frozen

        encoder, steps, squares = frozen.audio_encoder(self.encoder, self.quick), [], torch.zeros(())
        course, stretches = [], max(1, round(size / max(MOMENT, size * len(starts) / MOST_MOMENTS)))
        for batch in frozen.batches(starts, on_cpu=max(1, SECONDS_A_BATCH * RATE // size)):
            windows = torch.from_numpy(np.stack([sound.looped(start, size) for start in batch]))
            layers = frozen.run(encoder, windows, self.depth, self.states == "units")
            halves = [layer.float().unflatten(1, (2, -1)).flatten(0, 1) for layer in layers]  # (halves, frames, width)
            steps.append(torch.stack([states.mean(1) for states in halves], dim=1))
            squares = squares + torch.stack([states.square().mean(1).double().sum(0) for states in halves])
            if with_course:
                parts = (
                    torch.stack(layers, dim=2).float().tensor_split(stretches, 1)
                )  # (windows, frames, layers, width)
                course.append(torch.stack([torch.stack([own.mean(1), own.square().mean(1)], 1) for own in parts], 1))
        mean = sum(part.double().sum(0) for part in steps) / torch.tensor(2 * len(starts))
        std = (squares / (2 * len(starts)) - mean.square()).clamp(min=0).sqrt()
        return _Moments(torch.cat(steps), mean, std, torch.cat(course) if with_course else None)
