"""Draw a face, synthesise a voice, and write both to a video file."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import av
import cv2
import numpy as np

RATE = 16_000
FORMANTS = ((730, 1090, 2440), (270, 2290, 3010), (530, 1840, 2480), (570, 840, 2410), (300, 870, 2240))


@dataclass(frozen=True)
class Looks:
    skin: tuple[float, ...] = (224, 172, 140)  # RGB
    hair: tuple[float, ...] = (60, 40, 30)
    shirt: tuple[float, ...] = (60, 90, 150)
    wall: tuple[float, ...] = (170, 180, 175)
    smile: float = 0.5  # from a frown at 0 to a broad smile at 1
    tie: float = 0.0  # the width of a white collar and tie, from 0 to 1


def draw_face(picture: np.ndarray, looks: Looks, x: float, y: float, size: float) -> None:
    """Draw a head of `size` pixels across, centred on (x, y), on an RGB picture."""
    unit, skin = size / 100, np.array(looks.skin)

    def oval(dx: float, dy: float, across: float, down: float, colour: Any, start: int = 0, end: int = 360) -> None:
        centre, axes = (
            (round((x + dx * unit) * 16), round((y + dy * unit) * 16)),
            (round(across * unit * 16), round(down * unit * 16)),
        )
        cv2.ellipse(picture, centre, axes, 0, start, end, tuple(map(float, colour)), -1, cv2.LINE_AA, 4)

    oval(0, 150, 115, 75, looks.shirt)
    oval(0, 62, 23, 30, 0.8 * skin)
    oval(0, 82, 8 + 42 * looks.tie, 8 + 40 * looks.tie, (245, 245, 245), 0, 180)
    oval(0, -16, 58, 60, looks.hair)
    for shade in np.linspace(0, 1, 6):
        oval(0, 2 - 2 * shade, 50 - 12 * shade, 63 - 10 * shade, (0.82 + 0.18 * shade) * skin)
    oval(0, -50, 44, 20, looks.hair)
    for side in (-1, 1):
        oval(21 * side, -10, 15, 9, 0.68 * skin)
        oval(21 * side, -22, 14, 2.8, looks.hair)
        oval(21 * side, -9, 9.5, 4.2, (215, 210, 205))
        oval(21 * side, -9, 4.8, 4.8, (45, 30, 22))
    oval(0, 17, 12, 6, 0.72 * skin)
    oval(0, 5, 5.5, 13, np.minimum(1.05 * skin, 255))
    for side in (-1, 1):
        oval(6 * side, 18.5, 3, 1.8, 0.35 * skin)
    for along in np.linspace(-1, 1, 15):
        dx, dy = along * (14 + 9 * looks.smile), 36 - (looks.smile - 0.35) * 13 * (along**2 - 0.4)
        oval(dx, dy, 3, 2 + (2 + 3 * looks.smile) * (1 - along**2), skin * (0.62, 0.36, 0.4))
    oval(0, 36 + 2 * looks.smile, 15 * looks.smile, 3.2 * looks.smile, (240, 238, 230))


def portrait(looks: Looks, width: int = 256, height: int = 192, shift: tuple[float, float] = (0, 0)) -> np.ndarray:
    picture = np.full((height, width, 3), looks.wall, np.uint8)
    draw_face(picture, looks, width / 2 + shift[0], 0.4 * height + shift[1], 0.36 * min(width, height))
    return cv2.GaussianBlur(picture, (0, 0), min(width, height) / 240)


def voice(
    random: np.random.Generator, seconds: float, pitch: float = 150, pace: float = 4, tract: float = 1
) -> np.ndarray:
    """Vowels at a `pitch` in Hz and a `pace` in syllables a second. `tract` scales the formants."""
    time = np.arange(round(seconds * RATE)) / RATE
    syllable = (time * pace).astype(int)
    vowels = random.integers(len(FORMANTS), size=syllable[-1] + 1)
    phase = 2 * np.pi * np.cumsum(pitch * (1 + 0.05 * np.sin(2 * np.pi * 0.7 * time + random.uniform(0, 6)))) / RATE
    wave = np.zeros(len(time), np.float32)
    for harmonic in range(1, int(3600 / pitch)):
        gains = (1 / (1 + ((harmonic * pitch - tract * np.array(FORMANTS)) / 110) ** 2) * (1, 0.5, 0.25)).sum(
            1
        ) + 0.2 / harmonic
        wave += gains[vowels][syllable] * np.sin(harmonic * phase)
    wave *= np.sin(np.pi * time * pace) ** 2
    return (0.3 * wave / np.abs(wave).max() + random.normal(0, 0.002, len(time))).astype(np.float32)


def write_video(path: str, pictures: Iterable[np.ndarray], sound: np.ndarray, fps: int = 6) -> None:
    with av.open(path, "w", format="mp4") as container:
        video: Any = container.add_stream("libx264", fps, options={"preset": "veryfast", "threads": "1"})
        audio: Any = container.add_stream("aac", RATE, layout="mono")
        for number, picture in enumerate(pictures):
            if number == 0:
                video.cctx.height, video.cctx.width = picture.shape[:2]
            container.mux(video.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        frame = av.AudioFrame.from_ndarray(sound[None], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*video.encode(), *audio.encode(frame), *audio.encode()])
