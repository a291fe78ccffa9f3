"""Pitch, pace, pauses, loudness and voice quality of one person's speech."""

import os
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from thinslice.media.recording import RATE, Sound
from thinslice.media.signals import smoothed

HOP = 256  # samples, as the pitch tracker's
FRAME = 512
BLOCK = 2048 * HOP
LOWEST, HIGHEST = 60.0, 500.0  # Hz
VOICED = 0.5  # the tracker's confidence
FEWEST_VOICED = 10  # frames
SILENT = 25  # dB below the loud frames
SHORTEST_PAUSE = 0.25  # seconds (Goldman-Eisler, 1968)
DIP = 2.0  # dB between two syllables (de Jong and Wempe, 2009)


class Prosody(NamedTuple):
    pitch_hz: float  # the median
    pitch_range_semitones: float  # from the 10th to the 90th percentile
    speech_rate: float  # syllables a second, pauses included
    pauses_per_minute: float
    pause_share: float
    loudness_sd_db: float  # over the syllables' peaks
    harmonicity_db: float  # the harmonics-to-noise ratio of voiced frames: low in a breathy or rough voice


class _Frames(NamedTuple):
    pitch: np.ndarray  # Hz; NaN where unvoiced
    level: np.ndarray  # dB
    vowel_level: np.ndarray  # dB, of the band of the first two formants
    periodicity: np.ndarray  # the normalised autocorrelation at the pitch period


@cache
def _tracker() -> Any:
    """SwiftF0 (Nieradzik, 2025)."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from swift_f0 import SwiftF0

    return SwiftF0(threads=1, spin=False)


def measure_prosody(sound: Sound) -> Prosody:
    """What needs a voice is NaN without one."""
    from scipy.signal import find_peaks

    blocks = (sound.read(start, start + BLOCK) for start in range(0, sound.samples - HOP, BLOCK))
    frames, seconds = _Frames(*np.hstack(list(map(_frames, blocks)))), sound.samples / RATE
    if (voiced := ~np.isnan(frames.pitch)).sum() < FEWEST_VOICED:
        return Prosody(*[np.nan] * len(Prosody._fields))
    low, median, high = np.quantile(frames.pitch[voiced], [0.1, 0.5, 0.9])
    floor, loud = np.quantile(frames.level, [0.02, 0.95])
    silent = (frames.level < max(loud - SILENT, min(floor + 6, loud - 10))) & ~voiced
    gaps = np.diff(np.flatnonzero(np.diff(silent, prepend=False, append=False)))[::2] * HOP / RATE
    pauses = gaps[gaps >= SHORTEST_PAUSE]
    peaks = find_peaks(smoothed(frames.vowel_level, 1.0), prominence=DIP, distance=5)[0]
    nuclei = peaks[(np.convolve(voiced, np.ones(3), "same")[peaks] > 0) & (frames.level[peaks] > loud - SILENT)]
    periodic = frames.periodicity[voiced].clip(0.01, 0.9999)
    return Prosody(
        median,
        12 * np.log2(high / low),
        len(nuclei) / seconds,
        60 * len(pauses) / seconds,
        pauses.sum() / seconds,
        frames.level[nuclei].std() if len(nuclei) > 2 else np.nan,
        np.mean(10 * np.log10(periodic / (1 - periodic))),
    )


def _frames(wave: np.ndarray) -> np.ndarray:  # (fields of `_Frames`, frames)
    tracked = _tracker().detect(wave, RATE, LOWEST, HIGHEST)
    centres = np.round(tracked.timestamps * RATE).astype(int)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(wave, (FRAME, 2 * FRAME)), FRAME)
    power = np.square(np.abs(np.fft.rfft(windows[centres + FRAME // 2] * np.hanning(FRAME))))
    hertz = np.fft.rfftfreq(FRAME, 1 / RATE)
    level, vowel_level = (
        10 * np.log10(power[:, (hertz >= low) & (hertz <= high)].sum(1) + 1e-12)
        for low, high in ((60, 4000), (300, 2500))
    )
    periods, correlations = np.round(RATE / tracked.pitch_hz.clip(LOWEST, HIGHEST)).astype(int), []
    for lag in (periods + step for step in range(-2, 3)):
        first, second = (windows[centres + FRAME // 2 - periods // 2 + shift] for shift in (0, lag))
        correlations.append(
            (first * second).sum(1) / (np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1) + 1e-12)
        )
    return np.stack(
        [np.where(tracked.confidence > VOICED, tracked.pitch_hz, np.nan), level, vowel_level, np.max(correlations, 0)]
    )
