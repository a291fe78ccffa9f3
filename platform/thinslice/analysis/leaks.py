"""What held-out clips have in common with those that a model learnt from."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thinslice.corpus.clips import Clip

SAME_PERSON, SAME_RECORDING = "a person on both sides", "the same sound or pictures on both sides"
SLACK = 0.5  # seconds by which one passage may run into the next


class Material(NamedTuple):
    """What a model reads of one clip."""

    clip: Clip
    sound: str  # the hash of the file with its sound, if the model reads sound or words
    pictures: str  # of its file, if the model reads faces
    samples: str  # of its decoded sound, which is the same in any container


def shares_recording(tested: Sequence[Material], learnt: Sequence[Material]) -> np.ndarray:
    """For each tested clip, whether some of its sound or its pictures is also in a clip that was learnt from."""
    samples = {own.samples for own in learnt} - {""}
    sounds, pictures = defaultdict(list), defaultdict(list)
    for own in learnt:
        sounds[own.sound].append(own.clip)
        pictures[own.pictures].append(own.clip)

    def leaks(own: Material) -> bool:
        same_sound = own.sound and any(
            _overlap(own.clip, other) and _one_track(own.clip, other) for other in sounds[own.sound]
        )
        same_pictures = own.pictures and any(
            _overlap(own.clip, other) and own.clip.face_region == other.face_region for other in pictures[own.pictures]
        )
        return bool(own.samples in samples or same_sound or same_pictures)

    return np.array([leaks(own) for own in tested], bool)


def _overlap(one: Clip, other: Clip) -> bool:
    if None not in (one.speaks_at, other.speaks_at) and one.speaks_at != other.speaks_at:
        return False  # two people of one conversation
    pairs = itertools.product(one.segments, other.segments)
    return any(min(first.end, second.end) - max(first.start, second.start) > SLACK for first, second in pairs)


def _one_track(one: Clip, other: Clip) -> bool:
    """False only where each names a track or a channel of its own."""
    choices = [clip.audio for clip in (one, other) if clip.audio and clip.audio_file == clip.file]
    return len(set(choices)) < 2
