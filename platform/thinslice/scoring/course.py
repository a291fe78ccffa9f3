"""A score in parts that add up to it: by modality, and over time."""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thinslice.analysis.heldout import modality_sets
from thinslice.features.extractor import Course, Example
from thinslice.learners.learner import State
from thinslice.media.recording import RATE, Recording
from thinslice.scoring.spec import ModelSpec

TICK = 0.1  # seconds
PASSAGE = 2.0  # seconds that a network scores at once
EPSILON = 0.01  # a ridge regression is linear, so any step gives its slope


class Timeline(NamedTuple):
    """The rated person's time, in equal ticks."""

    times: np.ndarray  # in the recording
    seconds: float  # of all ticks

    @classmethod
    def of(cls, audio: object, video: object, seconds: float) -> "Timeline":
        """From their sound or, without one, their pictures."""
        if isinstance(audio, Recording) and audio.sound and not audio.audio.problem:
            samples = np.arange(round(TICK * RATE / 2), audio.sound.samples, round(TICK * RATE))
            return cls(audio.sound.times(samples, samples + 1)[:, 0], seconds)
        crops = next(iter(video.crops.values()), []) if isinstance(video, Recording) else []
        return cls(np.array([crop.time + TICK for crop in crops] or [0.0]), seconds)


class Window(NamedTuple):
    start: float
    end: float
    seconds: float  # of the person's
    scores: np.ndarray  # (traits,), from 0 to 1 as a rule; NaN if the person is absent


def by_modality(spec: ModelSpec, state: State, example: Example, means: np.ndarray) -> dict[str, np.ndarray]:
    """Shapley values (1953): what each modality adds to the training `means`, averaged over the orders of adding."""
    present = tuple(dict.fromkeys(spec.extractors[name].modality for name in example))
    sets = modality_sets(present)
    examples = ({name: example[name] for name in spec.inputs_of(some) if name in example} for some in sets)
    worth = {frozenset[str](): means} | dict(
        zip(map(frozenset, sets), spec.learner.predict(state, examples).clip(0, 1), strict=True)
    )
    return {
        one: sum(
            (worth[rest | {one}] - worth[rest]) / math.comb(len(present) - 1, len(rest))
            for rest in worth
            if one not in rest
        )
        / len(present)  # type: ignore[misc]
        for one in present
    }


def deviations(spec: ModelSpec, state: State, example: Example, timeline: Timeline) -> np.ndarray:
    """How far each tick pulls the scores from those of the whole: (ticks, traits), with a mean of zero.

    A ridge regression is linear in summaries, which are means over time, so each moment's part is known. Any other
    learner scores short passages, each alone.
    """
    if spec.learner.linear:
        curves = [_on_ticks(times, effects, timeline) for times, effects in _effects(spec, state, example)]
        total = np.sum([np.zeros((len(timeline.times), len(spec.traits))), *curves], axis=0)
    else:
        from thinslice.learners.training.batches import passages

        scores = spec.learner.predict(state, passages(example, PASSAGE))
        total = scores[np.arange(len(timeline.times)) * len(scores) // len(timeline.times)]
    return total - total.mean(0)


def _effects(spec: ModelSpec, state: State, example: Example) -> Iterator[Course]:
    assert spec.learner.linear
    whole = spec.learner.linear.predict(state, [example])
    for name, row in example.items():
        if row.course is not None and row.summary is not None:
            moved = (dataclasses.replace(row, summary=row.summary + EPSILON * own) for own in row.course.deviations)
            scores = spec.learner.linear.predict(state, (example | {name: own} for own in moved))
            yield Course(row.course.times, (scores - whole).astype(float) / EPSILON)


def _on_ticks(times: np.ndarray, effects: np.ndarray, timeline: Timeline) -> np.ndarray:
    """Each tick takes the effect of the nearest moment, or the mean of several at that tick."""
    ticks, moments = np.unique(
        np.searchsorted(timeline.times, times).clip(max=len(timeline.times) - 1), return_inverse=True
    )
    means = np.stack([np.bincount(moments, own) / np.bincount(moments) for own in effects.T], axis=1)
    return means[np.searchsorted((ticks[1:] + ticks[:-1]) / 2, np.arange(len(timeline.times)))]


def windows(timeline: Timeline, scores: np.ndarray, start: float, size: float) -> list[Window]:
    """The means of the ticks' `scores` over stretches of one `size` from a `start`, up to the person's last."""
    numbers, found = ((timeline.times - start) // size).astype(int).clip(0), []
    for number, own in enumerate(np.split(scores, np.searchsorted(numbers, np.arange(1, numbers[-1] + 1)))):
        mean = own.mean(0) if len(own) else np.full(scores.shape[1], np.nan)
        found.append(
            Window(start + number * size, start + (number + 1) * size, timeline.seconds * len(own) / len(scores), mean)
        )
    return found
