"""MFCCs and log-mel bands: a 25 ms window every 10 ms."""

from functools import cache

import numpy as np
import torch
import torchaudio

from thinslice.media.recording import RATE, Sound

WINDOW, STEP = 400, 160
BLOCK = 3000  # frames at a time
FLOOR = 1e-6  # above 16-bit rounding noise, so that bands a codec left empty look alike


@cache
def _mel(bands: int) -> torch.nn.Module:
    return torchaudio.transforms.MelSpectrogram(RATE, 512, WINDOW, STEP, f_min=20, n_mels=bands, center=False)


def _frames(sound: Sound) -> int:
    return 1 + (sound.samples - 512) // STEP


def _log_mel(sound: Sound, bands: int, first: int, last: int) -> torch.Tensor:  # (bands, frames)
    return (_mel(bands)(torch.from_numpy(sound.read(first * STEP, (last - 1) * STEP + 512))) + FLOOR).log()


def log_mel(sound: Sound) -> np.ndarray:  # (frames, 80)
    values = np.empty((_frames(sound), 80), np.float16)
    for first in range(0, len(values), BLOCK):
        values[first : first + BLOCK] = _log_mel(sound, 80, first, min(first + BLOCK, len(values))).T.numpy()
    return values


def mfcc(sound: Sound) -> np.ndarray:  # (frames, 39): 13 coefficients, then their first and second derivatives
    values = np.empty((_frames(sound), 39), np.float16)
    cosines = torchaudio.functional.create_dct(13, 40, "ortho").T
    for first in range(0, len(values), BLOCK):
        before = min(first, 4)  # two derivatives reach four frames each way
        static = cosines @ _log_mel(sound, 40, first - before, min(first + BLOCK + 4, len(values)))
        slope = torchaudio.functional.compute_deltas(static)
        block = torch.cat([static, slope, torchaudio.functional.compute_deltas(slope)])
        values[first : first + BLOCK] = block.T[before : before + BLOCK].numpy()
    return values
