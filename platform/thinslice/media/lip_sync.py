"""Which face moves with which voice: the correlation of a mouth's opening with the loudness of the speech."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from thinslice.corpus.clips import Segment
from thinslice.media.recording import FPS, RATE, SEEN_WITHIN, FaceTrack, Sound
from thinslice.media.signals import STEP, WINDOW, power_spectrum, smoothed

Follow = Callable[[Segment], list[np.ndarray]]  # gives each face's `Recording.mouths` over a stretch

HZ = RATE // STEP
BAND = slice(600 // 40, 3000 // 40)  # the formants that an open mouth lets out
LAGS = np.arange(-24, 25, 2)  # steps by which the picture may lead or trail the sound
BLOCK_SECONDS, BLOCKS_A_VOICE = 20, 2  # every frame is decoded for so much of a long recording
CHANCE, SURE = 0.3, 0.7  # r times the root of the seconds: about .35 (SD .12) for a mouth that says something else
TALKING = 0.1  # the least `_activity` of nearly all talking mouths


class Match(NamedTuple):
    """Each is (voices, faces)."""

    sync: np.ndarray  # on the scale of CHANCE and SURE
    evidence: np.ndarray  # less, for a mouth that hardly moves or a face that is off screen while the voice speaks


def visible_shares(spans: np.ndarray, faces: list[FaceTrack]) -> np.ndarray:
    """The share of these `spans` (turns, 2) of a recording's time for which each of the `faces` is on screen."""
    return np.array([face.during(spans).sum() / FPS for face in faces]) / np.diff(spans).sum()


def match_faces(sound: Sound, voices: list[np.ndarray], faces: list[FaceTrack], follow: Follow) -> Match:
    """Compare each of the `voices`, as turns in samples of the `sound`, with each of the `faces`."""
    spans = [sound.times(*turns.T) for turns in voices]
    sums = np.zeros((len(voices), len(faces), len(LAGS), 3))  # of the products, and of each side's squares
    movements: list[list[list[np.ndarray]]] = [[[] for _ in faces] for _ in voices]
    for stretch in _stretches(spans):
        openings = [_opening(mouth, stretch) for mouth in follow(stretch)]
        for voice, turns in enumerate(voices):
            for steps, loudness in _loudness(sound, turns, stretch):
                for face, (fast, slow) in enumerate(openings):
                    lagged = fast[(steps - LAGS[:, None]).clip(0, len(fast) - 1)]
                    seen, lagged = ~np.isnan(lagged), np.nan_to_num(lagged)
                    sums[voice, face] += np.stack([lagged @ loudness, np.square(lagged).sum(1), seen @ loudness**2], 1)
                    movements[voice][face].append(slow[steps][~np.isnan(slow[steps])])
    seen_steps = np.array([[sum(map(len, parts)) for parts in own] for own in movements])
    correlations = (sums[..., 0] / np.sqrt(sums[..., 1] * sums[..., 2] + 1e-12)).max(2)
    sync = np.maximum(CHANCE, correlations * np.sqrt(seen_steps / HZ))
    activity = np.array([list(map(_activity, own)) for own in movements])
    visible = np.array([visible_shares(own, faces) for own in spans])
    return Match(sync, sync * (activity / TALKING).clip(0.05, 1) * visible.clip(max=1))


def _stretches(spans: list[np.ndarray]) -> list[Segment]:
    """The blocks of time in which each voice speaks most, joined where they touch."""
    first, last = min(own[0, 0] for own in spans), max(own[-1, 1] for own in spans)
    starts, chosen = np.arange(first, last, BLOCK_SECONDS), set()
    for own in spans:
        spoken = np.diff(own.clip(starts[:, None, None], starts[:, None, None] + BLOCK_SECONDS)).sum((1, 2))
        chosen |= {int(block) for block in np.argsort(-spoken)[:BLOCKS_A_VOICE] if spoken[block]}
    runs = np.split(blocks := np.array(sorted(chosen)), np.flatnonzero(np.diff(blocks) > 1) + 1)
    return [Segment(max(0.0, starts[run[0]]), min(last, starts[run[-1]] + BLOCK_SECONDS)) for run in runs]


def _syllabic(values: np.ndarray) -> np.ndarray:
    """Band-passed to the pace of syllables, with outliers clipped."""
    passed = smoothed(values, 1) - smoothed(values, 4)
    return (passed / (passed.std() + 1e-9)).clip(-2.5, 2.5)


def _opening(mouth: np.ndarray, stretch: Segment) -> tuple[np.ndarray, np.ndarray]:
    """At each step of the stretch: the opening at the pace of syllables, and in pixels. NaN while off screen."""
    grid = np.arange(stretch.start, stretch.end + 1 / HZ, 1 / HZ)
    if len(mouth) < 2:
        return (np.full(len(grid), np.nan),) * 2
    times, speeds = mouth.T
    most = 2 * np.quantile(np.abs(speeds), 0.9)  # a cut or a hand moves more than a jaw
    opening = np.interp(grid, times, np.cumsum(speeds.clip(-most, most)))
    hidden = np.where(
        np.searchsorted(times, grid + SEEN_WITHIN / 2) > np.searchsorted(times, grid - SEEN_WITHIN / 2), 0, np.nan
    )
    return _syllabic(opening) + hidden, smoothed(opening, 3) - smoothed(opening, 15) + hidden


def _loudness(sound: Sound, turns: np.ndarray, stretch: Segment) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each turn in the stretch, its steps there and its loudness at each."""
    first, last = sound.samples_at(np.array(stretch))
    for start, stop in turns.clip(first, last):
        if stop - start > RATE // 4:
            loudness = power_spectrum(sound.read(start, stop))[:, BAND].sum(1) ** 0.3
            middles = start + WINDOW // 2 + STEP * np.arange(len(loudness))
            times = sound.times(middles, middles + 1)[:, 0].clip(*stretch)
            yield ((times - stretch.start) * HZ).astype(int), _syllabic(loudness / (loudness.mean() + 1e-12))


def _activity(parts: list[np.ndarray]) -> float:
    """The median movement of a mouth, in pixels of its patch. One that was not followed is taken to talk."""
    movements = np.concatenate([[], *parts])
    return float(np.median(np.abs(movements))) if len(movements) else TALKING
