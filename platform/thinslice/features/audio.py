"""Features of the sound for networks that are trained from it: spectra and samples."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from thinslice.config.schema import validated
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Extractor, Row
from thinslice.media.recording import FULL_SCALE, Recording, Sound


def _fill(row: Row, recording: Recording, values_of: Callable[[Sound], np.ndarray]) -> None:
    """Its times are those of the unbroken stretches, within which frames follow each other evenly."""
    assert recording.sound
    sound, firsts = recording.sound, np.array([first for first, _ in recording.sound.cuts])
    row.values, row.times = values_of(sound), sound.times(firsts, np.append(firsts[1:], sound.samples))


@validated
class Mfcc(Extractor):
    """13 MFCCs with their first and second derivatives: 25 ms every 10 ms."""

    kind: Literal["mfcc"] = "mfcc"
    modality = "audio"

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        from thinslice.features.spectra import mfcc

        _fill(row, recording, mfcc)


@validated
class LogMel(Extractor):
    """80 log-mel bands: 25 ms every 10 ms."""

    kind: Literal["logmel"] = "logmel"
    modality = "audio"

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        from thinslice.features.spectra import log_mel

        _fill(row, recording, log_mel)


@validated
class Waveform(Extractor):
    """16 kHz samples, for fine-tuning a hub encoder."""

    kind: Literal["waveform"] = "waveform"
    modality = "audio"

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        _fill(row, recording, lambda sound: (sound.read(0, sound.samples) * FULL_SCALE).astype(np.int16)[:, None])
