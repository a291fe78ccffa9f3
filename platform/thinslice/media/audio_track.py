"""Decoded audio frames to 16 kHz mono."""

import hashlib
from typing import IO, Any

import av
import numpy as np

from thinslice.errors import Unreadable
from thinslice.media.recording import RATE, Request, pcm

BLOCK = 5 * RATE
SILENCE = 10 ** (-66 / 20)  # the level below which a tenth of a second holds nothing
SHORTEST_GAP, LONGEST_GAP = 0.1, 10.0  # seconds; a longer jump is a broken clock, not a pause


class AudioTrack:
    def __init__(self, request: Request, out: IO[bytes]) -> None:
        self.request, self.out = request, out
        self.channel = int(request.audio.split()[1]) if request.audio.startswith("channel ") else 0
        self.form: tuple[str, str, int] | None = None
        self.resampler: Any = None
        self.channels = 1
        self.pending: list[np.ndarray] = []  # each (samples, channels)
        self.pending_samples = 0
        self.first: float | None = None  # the time of the first sample
        self.clock = 0.0  # the time that the next frame should have
        self.position = 0  # samples since the first, written or not
        self.written = 0
        self.cuts: list[tuple[int, float]] = []  # see `Sound`
        self.loudest = 0.0
        self.hasher = hashlib.sha256()

    def add(self, frame: Any, time: float | None) -> None:
        form = frame.format.name, frame.layout.name, frame.sample_rate
        gap = 0.0 if time is None or self.first is None else time - self.clock
        if form != self.form or gap > SHORTEST_GAP:
            self.finish()
            self.form, self.channels = form, frame.layout.nb_channels
            self.resampler = av.AudioResampler("flt", frame.layout, RATE)
        if self.first is None:
            self.first = self.clock = time or 0.0
        if gap > SHORTEST_GAP:
            self.clock += gap
            self._write(np.zeros(round(min(gap, LONGEST_GAP) * RATE), np.float32))
            self.position = round((self.clock - self.first) * RATE)
        self.clock += frame.samples / frame.sample_rate
        frame.pts = None  # the resampler must not act on timestamps too
        self._collect(self.resampler.resample(frame))
        if self.pending_samples >= BLOCK:
            self._mix()

    def finish(self) -> None:
        if self.resampler:
            self._collect(self.resampler.resample(None))
            self.resampler = self.form = None
        self._mix()

    def _collect(self, frames: list[Any]) -> None:
        for frame in frames:
            self.pending.append(np.frombuffer(frame.planes[0], np.float32, frame.samples * self.channels))
            self.pending_samples += frame.samples

    def _mix(self) -> None:
        """Average the channels that carry sound, in phase, so that speech has one level however it was laid out."""
        if not self.pending:
            return
        block = np.nan_to_num(np.concatenate(self.pending)).clip(-1, 1).reshape(-1, self.channels)
        self.pending, self.pending_samples = [], 0
        if self.channel > self.channels:
            raise Unreadable(f"it has no channel {self.channel}: there are {self.channels}")
        if self.channel or self.channels == 1:
            self._write(block[:, max(self.channel - 1, 0)])
            return
        products = block.T @ block
        energy = products.diagonal()
        loudest = energy.argmax()
        opposed = products[loudest] < -0.5 * np.sqrt(energy * energy[loudest])
        gains = np.where(opposed, -1, 1) * (energy >= 0.01 * energy[loudest])
        self._write(block @ (gains / np.abs(gains).sum()).astype(np.float32))

    def _write(self, samples: np.ndarray) -> None:
        """Keep those of the next samples that lie in the request's segments."""
        first = self.first or 0.0
        for start, end in self.request.segments:
            begin, stop = (np.clip((time - first) * RATE - self.position, 0, len(samples)) for time in (start, end))
            begin = round(begin) if start else 0
            self._keep(samples[begin : round(stop)], first + (self.position + begin) / RATE)
        self.position += len(samples)

    def _keep(self, samples: np.ndarray, time: float) -> None:
        if len(samples) and (
            not self.cuts or abs(self.cuts[-1][1] + (self.written - self.cuts[-1][0]) / RATE - time) > 0.001
        ):
            self.cuts.append((self.written, time))
        self.written += len(samples)
        if len(samples) >= RATE // 10:
            tenths = samples[: len(samples) // (RATE // 10) * (RATE // 10)].reshape(-1, RATE // 10)
            self.loudest = max(self.loudest, float(tenths.std(axis=1).max()))
        self.hasher.update(content := pcm(samples))
        self.out.write(content)
