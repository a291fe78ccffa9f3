"""Worse recordings of the same speech, from which a model learns what to ignore."""

from collections.abc import Callable

import numpy as np

from thinslice.media.recording import RATE

Change = Callable[[np.ndarray], np.ndarray]


def _filtered(wave: np.ndarray, response: Callable[[np.ndarray, int], np.ndarray]) -> np.ndarray:
    size = 1 << (len(wave) + RATE).bit_length()  # room for the filter's tail
    return np.fft.irfft(np.fft.rfft(wave, size) * response(np.fft.rfftfreq(size, 1 / RATE), size))[: len(wave)]


def _noise(random: np.random.Generator) -> Change:
    """From white to brown, 12 to 24 dB below the speech."""
    slope, snr = random.uniform(0, 2), random.uniform(12, 24)

    def change(wave: np.ndarray) -> np.ndarray:
        noise = _filtered(random.standard_normal(len(wave)), lambda hz, _: np.maximum(hz, 50) ** (-slope / 2))
        return wave + noise * wave.std() / (noise.std() + 1e-12) * 10 ** (-snr / 20)

    return change


def _bandwidth(random: np.random.Generator) -> Change:
    """A Butterworth band-pass, about that of a telephone."""
    low, high, order = random.uniform(200, 450), random.uniform(3000, 4000), random.integers(2, 11)

    def response(hz: np.ndarray, size: int) -> np.ndarray:
        return (1 + ((hz**2 - low * high) / (np.maximum(hz, 1) * (high - low))) ** (2 * order)) ** -0.5

    return lambda wave: _filtered(wave, response)


def _reverberation(random: np.random.Generator) -> Change:
    """Exponentially decaying noise, from 10 dB below the direct sound to 2 dB above, with an RT60 of 0.2 to 0.7 s."""
    time = np.linspace(0, 1, round(random.uniform(0.2, 0.7) * RATE))
    impulse = random.standard_normal(len(time)) * 10 ** (-3 * time)
    impulse *= 10 ** (random.uniform(-10, 2) / 20) / np.linalg.norm(impulse)
    impulse[0] = 1
    return lambda wave: _filtered(wave, lambda hz, size: np.fft.rfft(impulse / np.linalg.norm(impulse), size))


def degradation(seed: int) -> Change:
    """A random change of a wave, the same for the same `seed`. Half of all seeds add noise."""
    random = np.random.default_rng(seed)
    return (_noise, _noise, _bandwidth, _reverberation)[random.integers(4)](random)
