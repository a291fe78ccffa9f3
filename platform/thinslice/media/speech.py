"""Find the speech in a sound, cut it into short pieces of one speaker each, and embed each piece.

Segmentation is pyannote's powerset model (Plaquet and Bredin, 2023), which tells up to three speakers apart within
10 s. It takes some music for speech, so Silero VAD gives a second opinion. The embedding is Resemblyzer's GE2E network
(Wan et al., 2018). All three run in the decoder's process.
"""

import importlib.metadata
import math
import os
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from thinslice.media.recording import RATE
from thinslice.media.signals import decibels, power_spectrum

EMBEDDER = str(Path(__file__).with_name("speaker_encoder") / "ge2e.onnx")
SILERO = "silero_vad/data/silero_vad_16k_sequence.onnx"  # importing its package would import torch
SILERO_FRAME, SILERO_CONTEXT, SILERO_DELAY = 512, 64, 1024  # samples
SURE, MOST_TIGHTENED = 0.95, RATE // 4
WINDOW = 10 * RATE
FRAME, OFFSET = 270, 360  # the segmenter's frame k stands for the samples from OFFSET + k * FRAME
POWERSET = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32)
LONGEST_PIECE, SHORTEST_PART = 2 * RATE // FRAME, RATE // 2 // FRAME
EMBEDDED_FRAMES, EMBEDDED_LEVEL = 160, 0.05  # as the embedder was trained: 1.6 s, at about -26 dBFS


class Pieces(NamedTuple):
    spans: np.ndarray  # (pieces, 2), in samples
    embeddings: np.ndarray  # (pieces, 256), of unit length
    levels: np.ndarray  # dBFS
    speech: np.ndarray  # Silero's mean probability
    speakers: np.ndarray  # (pieces, windows, 3): the share of each window's own speakers; zeros outside the window


class _Window(NamedTuple):
    first: int  # frame
    classes: np.ndarray  # (frames, 7): probabilities of the sets in POWERSET


@cache
def session(path: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # its official builds report to Microsoft by default
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # files are decoded side by side instead
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def find_pieces(wave: np.ndarray, segmenter: str) -> Pieces:
    """The pieces of speech in a `wave` of some minutes at most. `segmenter` is the path of pyannote's ONNX file."""
    windows = list(_windows(wave, segmenter))
    speech, changes = _stitched(windows)
    energy = decibels(np.resize(wave[OFFSET:], (len(speech), FRAME)), axis=1)
    energy = np.convolve(energy, np.ones(7), "same")
    edges = np.flatnonzero(np.concatenate([[True], (speech[1:] != speech[:-1]) | changes[1:], [True]]))
    runs = ((first, last) for first, last in pairwise(edges.tolist()) if speech[first])
    frames = np.array([piece for first, last in runs for piece in _split(first, last, energy)], np.int64).reshape(-1, 2)
    spans = np.where(frames == len(speech), len(wave), (OFFSET + FRAME * frames) * (frames > 0))
    waves = [wave[max(0, start - 200) : stop + 200] for start, stop in spans]
    speakers = np.array([[_shares(window, *piece) for window in windows] for piece in frames])
    levels = np.array([decibels(own) for own in waves])
    probabilities = _silero(wave, float(np.median(levels))) if len(spans) else np.empty(0)
    heard = [probabilities[first : last + 1] for first, last in spans // SILERO_FRAME]
    means, speakers = np.array([own.mean() for own in heard]), speakers.reshape(len(spans), len(windows), 3)
    return Pieces(_tightened(spans, heard), _embed(waves), levels, means, speakers)


def _windows(wave: np.ndarray, segmenter: str) -> Iterator[_Window]:
    """They overlap by half or more. A wave that is hardly longer than one is read whole."""
    count = 1 if len(wave) < 1.15 * WINDOW else 1 + math.ceil(2 * (len(wave) - WINDOW) / WINDOW)
    for number, first in enumerate(np.linspace(0, max(0, len(wave) - WINDOW) // FRAME, count).astype(int)):
        samples = wave[first * FRAME : None if number == count - 1 else first * FRAME + WINDOW]
        yield _Window(first, np.exp(session(segmenter).run(None, {"input_values": samples[None, None]})[0][0]))


def _stitched(windows: list[_Window]) -> tuple[np.ndarray, np.ndarray]:
    """For each frame: whether anyone speaks, and whether the speaker changes. A window counts most at its middle."""
    frames = windows[-1].first + len(windows[-1].classes)
    votes, nearest, changes = np.zeros(frames), np.zeros(frames), np.zeros(frames, bool)
    for first, classes in windows:
        own, steps = slice(first, first + len(classes)), np.arange(1, len(classes) + 1)
        weights, speaker = np.minimum(steps, steps[::-1]), (classes @ POWERSET).argmax(1)
        votes[own] += weights * (0.5 - classes[:, 0])
        changes[own] = np.where(weights > nearest[own], np.diff(speaker, prepend=speaker[0]) != 0, changes[own])
        nearest[own] = np.maximum(nearest[own], weights)
    return votes > 0, changes


def _split(first: int, last: int, energy: np.ndarray) -> list[tuple[int, int]]:
    """At its quietest frames, since the segmenter misses many changes between similar voices."""
    if last - first <= LONGEST_PIECE:
        return [(first, last)]
    margin = max(SHORTEST_PART, (last - first) // 5)
    cut = first + margin + int(energy[first + margin : last - margin].argmin())
    return _split(first, cut, energy) + _split(cut, last, energy)


def _shares(window: _Window, first: int, last: int) -> np.ndarray:
    inside = window.classes[max(0, first - window.first) : max(0, last - window.first)]
    activity = (inside @ POWERSET).sum(0)
    return activity / activity.sum() if len(inside) > 0.6 * (last - first) else np.zeros(3)


def _silero(wave: np.ndarray, level: float) -> np.ndarray:
    """The probability of speech in each of its frames. `level` is that of the speech, in dBFS."""
    padded = np.pad(wave * np.float32(EMBEDDED_LEVEL / 10 ** (level / 20)), (SILERO_CONTEXT, SILERO_FRAME))
    frames = np.lib.stride_tricks.sliding_window_view(padded, SILERO_CONTEXT + SILERO_FRAME)[::SILERO_FRAME]
    model, state = importlib.metadata.distribution("silero-vad").locate_file(SILERO), np.zeros((1, 1, 128), np.float32)
    return session(str(model)).run(None, {"input": frames.copy(), "h": state, "c": state})[0]


def _tightened(spans: np.ndarray, heard: list[np.ndarray]) -> np.ndarray:
    """The segmenter's edges reach into the music around speech. Silero's are closer, where it is sure of the speech."""
    tight = spans.copy()
    for span, probabilities in zip(tight, heard, strict=True):
        if probabilities.max() > SURE:
            first, last = SILERO_FRAME * (span[0] // SILERO_FRAME + np.flatnonzero(probabilities > 0.5)[[0, -1]])
            span[0] += np.clip(first - SILERO_DELAY - span[0], 0, MOST_TIGHTENED)
            span[1] -= np.clip(span[1] - last - SILERO_FRAME, 0, MOST_TIGHTENED)
    is_outer = np.stack([~np.isin(spans[:, 0], spans[:, 1]), ~np.isin(spans[:, 1], spans[:, 0])], axis=1)
    return np.where(is_outer, tight, spans)


def _embed(waves: list[np.ndarray]) -> np.ndarray:
    batches = [np.empty((0, 256), np.float32)]
    for first in range(0, len(waves), 16):
        spectra = (power_spectrum(own * EMBEDDED_LEVEL / (own.std() + 1e-9)) for own in waves[first : first + 16])
        looped = np.stack([np.resize(own, (EMBEDDED_FRAMES, own.shape[1])) for own in spectra], axis=1)
        batches.append(session(EMBEDDER).run(None, {"power": looped})[0])
    embeddings = np.concatenate(batches)
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(min=1e-9)
