"""Small measurements of a signal, in NumPy alone."""

from typing import Any

import numpy as np

WINDOW, STEP = 400, 160  # samples: 25 ms every 10 ms
HANN = np.hanning(WINDOW + 1)[:-1].astype(np.float32)


def decibels(wave: np.ndarray, axis: int | None = None) -> Any:
    """The level of a `wave` relative to full scale, along an `axis` or of all of it."""
    return 10 * np.log10(wave.var(axis) + 1e-12)


def power_spectrum(wave: np.ndarray) -> np.ndarray:
    """Of a `wave` at 16 kHz: (frames, 201), with a frame every 10 ms and a bin every 40 Hz."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(wave, (0, max(0, WINDOW - len(wave)))), WINDOW)[::STEP]
    return np.square(np.abs(np.fft.rfft(frames * HANN)), dtype=np.float32)


def smoothed(values: np.ndarray, sigma: float) -> np.ndarray:
    """The `values` under a Gaussian filter with a standard deviation of `sigma` steps."""
    reach = round(3 * sigma)
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    return np.convolve(np.pad(values, reach, "edge"), kernel / kernel.sum(), "valid")
