"""Recordings as people have them, made from clean clips. It shares no code with the product's own degradations."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
from scipy import signal
from scipy.io import wavfile

RATE, FPS = 16_000, 25


@cache
def read_sound(path):
    with av.open(str(path)) as container:
        resampler = av.AudioResampler("flt", "mono", RATE)
        frames = [part for frame in container.decode(audio=0) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])


def write_sound(path, wave):
    wavfile.write(path, RATE, (np.clip(wave, -1, 1).T * 32767).round().astype(np.int16))


def at_level(wave, reference, decibels=0.0):
    return wave * reference.std() / (wave.std() + 1e-12) * 10 ** (decibels / 20)


def noise(random, samples, colour):
    """White, pink or brown, for a `colour` of 0, 1 or 2."""
    hertz = np.maximum(np.fft.rfftfreq(samples, 1 / RATE), 40)
    return np.fft.irfft(np.fft.rfft(random.normal(size=samples)) * hertz ** (-colour / 2), samples)


def room_tone(random, seconds, speech):
    return at_level(noise(random, 2 + round(seconds * RATE), random.integers(3)), speech, random.uniform(-45, -28))


def surrounded(random, speech, filling):
    """With 1 to 60 s of a `filling` on each side."""
    before, after = (filling(np.exp(random.uniform(0, np.log(60)))) for _ in range(2))
    return np.concatenate([before, speech, after])


def music(random, seconds, speech, tracks):
    track = read_sound(tracks[random.integers(len(tracks))])
    excerpt = np.resize(np.roll(track, -random.integers(len(track))), round(seconds * RATE))
    return at_level(excerpt, speech, random.uniform(-12, 0))


def telephone(speech):
    """300 to 3,400 Hz, at 8 kHz, in 8-bit mu-law."""
    narrow = signal.resample_poly(
        signal.sosfilt(signal.butter(4, (300, 3400), "band", fs=RATE, output="sos"), speech), 1, 2
    )
    peak = np.abs(narrow).max()
    coded = np.round(127 * np.sign(narrow) * np.log1p(255 * np.abs(narrow) / peak) / np.log(256)) / 127
    return signal.resample_poly(peak * np.sign(coded) * (256 ** np.abs(coded) - 1) / 255, 2, 1)


def reverberant(random, speech):
    """A few early reflections and a tail with an RT60 of 0.5 s, together as loud as the direct sound."""
    time = np.arange(RATE // 2) / RATE
    impulse = random.normal(size=len(time)) * 10 ** (-6 * time) * ((time > 0.05) | (random.random(len(time)) < 0.02))
    impulse /= np.linalg.norm(impulse)
    impulse[0] = 1
    return at_level(signal.fftconvolve(speech, impulse)[: len(speech)], speech)


def turn_taking(random, person, others, share):
    """The order of an interview: (speaker, first sample, end). Speaker 0 is the `person`, with this `share` of it."""
    count = max(len(others), int(random.integers(1, 4)) * max(1, round(len(person) / (12 * RATE))))
    cuts = np.round(len(person) * np.r_[0, (np.arange(1, count) + random.uniform(-0.25, 0.25, count - 1)) / count, 1])
    question, turns = round(len(person) * (1 / share - 1) / count), []
    for number, (first, last) in enumerate(zip(cuts[:-1].astype(int), cuts[1:].astype(int), strict=True)):
        start = number // len(others) * question
        turns += [(1 + number % len(others), start, start + question), (0, first, last)]
    return turns[::-1] if count == 1 and random.random() < 0.5 else turns


@dataclass
class Conversation:
    channels: np.ndarray  # (speakers, samples): each one's speech alone
    speaker: np.ndarray  # at each sample; -1 between turns
    position: np.ndarray  # of each sample in its speaker's own clip


def conversation(random, person, others):
    """The `person` has 60 to 75% of the speech, all of their clip. Between turns lie up to 0.6 s."""
    voices = [person, *(at_level(own, person, random.uniform(-4, 4)) for own in others)]
    speaker, position = [], []
    for who, first, last in turn_taking(random, person, others, random.uniform(0.6, 0.75)):
        gap = round(random.uniform(0, 0.6) * RATE)
        speaker += [np.full(last - first, who), np.full(gap, -1)]
        position += [np.arange(first, last) % len(voices[who]), np.zeros(gap, int)]
    speaker, position = np.concatenate(speaker), np.concatenate(position)
    channels = [np.where(speaker == who, own[position % len(own)], 0) for who, own in enumerate(voices)]
    return Conversation(np.array(channels), speaker, position)


def read_pictures(path):
    """25 a second."""
    with av.open(str(path)) as container:
        times, pictures = zip(
            *((own.time, own.to_ndarray(format="bgr24")) for own in container.decode(video=0)), strict=True
        )
    return [pictures[max(0, np.searchsorted(times, time + 0.02) - 1)] for time in np.arange(0, times[-1], 1 / FPS)]


def boxed(picture, width, height):
    """In the middle of a black picture of this size, as large as fits."""
    scale = min(width / picture.shape[1], height / picture.shape[0], 1)
    picture = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    box, top, left = (
        np.zeros((height, width, 3), np.uint8),
        (height - len(picture)) // 2,
        (width - picture.shape[1]) // 2,
    )
    box[top : top + len(picture), left : left + picture.shape[1]] = picture
    return box


def cameras(talk, clips):
    """For each frame of a conversation, who speaks and each one's picture.

    A listener's clip goes on playing without its sound, so both mouths talk all the time, and only lip sync tells.
    """
    speaker = next(who for who in talk.speaker if who >= 0)
    for frame, sample in enumerate(range(0, len(talk.speaker), RATE // FPS)):
        speaker = talk.speaker[sample] if talk.speaker[sample] >= 0 else speaker
        at = [talk.position[sample] * FPS // RATE if who == talk.speaker[sample] else frame + 100 for who in (0, 1)]
        yield speaker, [own[number % len(own)] for own, number in zip(clips, at, strict=True)]


def write_video(path: Path, pictures, wave):
    with av.open(str(path), "w") as container:
        video = container.add_stream("libx264", FPS, options={"preset": "ultrafast", "crf": "20"})
        audio = container.add_stream("aac", RATE, layout="mono")
        for number, picture in enumerate(pictures):
            if number == 0:
                video.cctx.height, video.cctx.width = picture.shape[:2]
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, "bgr24")))
        frame = av.AudioFrame.from_ndarray(np.clip(wave, -1, 1).astype(np.float32)[None], "fltp", "mono")
        frame.sample_rate, frame.pts, frame.time_base = RATE, 0, Fraction(1, RATE)
        container.mux([*video.encode(), *audio.encode(frame), *audio.encode()])
