"""Slices of clips: a few seconds in which the person speaks."""

import dataclasses

import numpy as np

from thinslice.corpus.clips import Clip, Segment
from thinslice.runs.copies import Prepare, prepare_copies
from thinslice.store.dataset import Dataset, Item


def slice_of(clip: Clip, item: Item, seconds: float) -> Clip:
    """So many `seconds` around a time at which the person speaks, with as large a share of a given transcript."""
    middle = clip.segments[0].start + item.seconds / 2 if item.speaks_at is None else item.speaks_at
    segment = next((own for own in clip.segments if own.start <= middle < own.end), clip.segments[0])
    last = min(segment.end, segment.start + item.seconds)
    latest = max(last - seconds, middle - 0.9 * seconds)  # that leaves enough speech
    start = max(segment.start, round(min(middle - seconds / 2, latest), 2))
    words, end = clip.transcript.split(), min(start + seconds, segment.end)
    transcript = " ".join(words[: max(1, round(len(words) * seconds / item.seconds))])
    return dataclasses.replace(clip, segments=(Segment(start, end),), speaks_at=item.speaks_at, transcript=transcript)


def sliced(data: Dataset, seconds: float, prepare: Prepare) -> Dataset:
    """The usable slices of so many `seconds`. A clip that is hardly longer is its own slice."""
    is_long = np.array([item.seconds > 1.05 * seconds for item in data.items])
    short = data.take(np.flatnonzero(~is_long))
    if not (
        copies := [
            (p, slice_of(data.corpus.clips[p], data.items[p], seconds)) for p in np.flatnonzero(is_long).tolist()
        ]
    ):
        return short
    cut, positions = prepare_copies(data, copies, data.extractors, prepare), {own: p for p, own in enumerate(data.ids)}
    items = [*short.items, *cut.items]
    return dataclasses.replace(data, corpus=data.corpus.take([positions[item.id] for item in items]), items=items)
