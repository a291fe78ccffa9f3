"""Features of the sound for networks that are trained from it: spectra and samples."""

from typing import Literal

import numpy as np

from thinslice.config.schema import validated
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Extractor, Row
from thinslice.media.recording import FULL_SCALE, Recording, Sound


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
