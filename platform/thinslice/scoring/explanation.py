"""All that a model found in one clip: its score in parts, and the words, faces and cues behind it."""

import dataclasses
from dataclasses import dataclass, field

import numpy as np

from thinslice.corpus.clips import Clip
from thinslice.errors import InputError
from thinslice.features.cues import CUES, cue_extractors, cues_of
from thinslice.features.extract import decode_all, with_required
from thinslice.features.extractor import Extractor, Row
from thinslice.features.text import Transcript
from thinslice.features.voices import Voices
from thinslice.media.recording import Crop, Recording
from thinslice.models.device import limited_to
from thinslice.scoring.course import Window
from thinslice.scoring.model import Model, Score

MOST_WINDOWS, SIZES = 40, (2, 5, 10, 15, 30, 60, 120, 300, 600)


@dataclass
class Explanation:
    clip: Clip
    score: Score
    modalities: dict[str, np.ndarray]  # what each adds to the training mean; together they give the score
    windows: list[Window]
    voices: np.ndarray  # (pieces of speech, 3): start, end, and the number of the voice, in which 0 is the person
    cues: dict[str, float]
    words: list[tuple[float, str]] = field(default_factory=list)  # each with its time
    faces: list[Crop] = field(default_factory=list)


def explain_clip(model: Model, clip: Clip, window: float | None) -> Explanation:
    """With stretches of a `window` of seconds; by default of a round length that gives no more than 40."""
    (order,), own = model.orders([clip]), list(model.spec.extractors.values())
    cues, transcript = cue_extractors(own), _transcript(model)
    order = dataclasses.replace(order, extractors=with_required([*own, *cues, *filter(None, [transcript])]))
    with limited_to(model.device):
        traced = model.trace(order, decoded := next(decode_all([order])))
        if traced.score.problem:
            raise InputError(f"{clip.name} cannot be scored: {traced.score.problem}.")
        parts = model.by_modality(traced)
    span = traced.timeline.times[-1] - clip.segments[0].start
    size = window or next((size for size in SIZES if span <= MOST_WINDOWS * size), SIZES[-1])
    measured = zip(CUES, cues_of(clip, ((one, traced.rows[one]) for one in cues)).tolist(), strict=True)
    transcript_row, video = traced.rows[transcript] if transcript else Row(), decoded[1]
    return Explanation(
        clip,
        traced.score,
        parts,
        traced.windows(clip, size),
        _voices(
            next((row for one, row in traced.rows.items() if isinstance(one, Voices)), Row()), traced.timeline.times
        ),
        {name: value for name, value in measured if value == value},
        []
        if transcript_row.times is None
        else list(zip(transcript_row.times.mean(1).tolist(), transcript_row.text.split(), strict=False)),
        next(iter(video.crops.values()), []) if isinstance(video, Recording) and not video.video.problem else [],
    )


def _transcript(model: Model) -> Extractor | None:
    """The model's own. One that reads no words has the transcriber at hand if its encoder reads whole clips."""
    extractors = list(model.spec.extractors.values())
    if words := next((own for own in extractors if own.modality == "text"), None):
        return words.requires or words
    speech = model.spec.sources.get("speech") or model.spec.sources.get("whole_clip")
    return Transcript(speech=speech, person=extractors[0].person) if speech else None


def _voices(row: Row, ticks: np.ndarray) -> np.ndarray:
    if row.values is None or row.times is None or not len(row.values):
        return np.empty((0, 3))
    voices = np.unique(row.values[:, 2], return_inverse=True)[1]
    theirs = np.bincount(voices, np.diff(np.searchsorted(ticks, row.times))[:, 0]).argmax()
    return np.column_stack([row.times, np.where(voices == theirs, 0, voices + (voices < theirs))])
