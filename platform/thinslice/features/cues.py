"""Readable behaviour of the rated person. No model reads it: reports set it against labels and scores."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import numpy as np

from thinslice.config.schema import validated
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Extractor, Row
from thinslice.features.face import MOST_PICTURES, FaceStates, decoded
from thinslice.media.prosody import Prosody, measure_prosody
from thinslice.media.recording import FPS, FaceTrack, Recording, evenly
from thinslice.models import sources

VOICE, FACE = (*Prosody._fields, "talking_share"), ("smiling", "head_movement", "facing_camera")
CUES = (*VOICE, "fillers_per_100_words", *FACE)
SMILING = ("a photo of a smiling person", "a photo of a person with a big smile", "a photo of a person who is grinning")
NOT_SMILING = (
    "a photo of a person with a neutral expression",
    "a photo of a person with a serious expression",
    "a photo of a person who is talking",
)
FACING = 0.25  # how far the nose may lie from midway between the eyes, in distances between them
FILLER = re.compile(r"u+h+m*|u+m+|e+r+m+|e+u+h+|ä+h+m*|e+h+m+|h+m+")
WORDS_THAT_LOOK_SO = {"um": ("de", "pt")}  # in these languages


@validated
class VoiceCues(Extractor):
    """Its summary has the cues `VOICE`."""

    kind: Literal["voice_cues"] = "voice_cues"
    modality, cost = "audio", 0.01

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        assert recording.sound
        row.summary = np.array([*measure_prosody(recording.sound), recording.talking_share], np.float32)


@validated
class FaceCues(FaceStates):
    """Its summary has the cues `FACE`. It has the settings of a model's `face_states`, and shares their pass."""

    kind: Literal["face_cues"] = "face_cues"  # type: ignore[assignment]
    cost = 0.01

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        cues = self._smiling(row, recording), _head_movement(recording.face), self._facing_camera(row, recording)
        row.summary = np.array(cues, np.float32)

    def _smiling(self, row: Row, recording: Recording) -> float:
        from thinslice.models.clip import probability

        has_tokenizer = Path(sources.folder(self.encoder), "tokenizer.json").exists()
        if sources.family(self.encoder) != "open_clip" or not has_tokenizer:
            return np.nan
        tokens = self.states(row, recording, self.crops[0])[:, -1, 0].cpu()
        return probability(self.encoder, tokens, SMILING, NOT_SMILING).mean().item()

    def _facing_camera(self, row: Row, recording: Recording) -> float:
        """The share of pictures in which the head is not turned aside. Only YuNet finds the eyes and the nose."""
        from thinslice.media.crops import resized
        from thinslice.media.detectors import load_detector

        detector = load_detector(self.detector.weights)
        crops = (
            evenly(self.pictures(row, recording, self.crops[0]), MOST_PICTURES // 4) if self.detector.weights else []
        )
        turns = np.array([detector.turn(resized(decoded(crop)[..., ::-1], 128, 128)) for crop in crops])
        return float(np.mean(abs(turns[~np.isnan(turns)]) < FACING)) if (~np.isnan(turns)).any() else np.nan


def _head_movement(face: FaceTrack | None) -> float:
    """The median speed of the face's centre, in face sizes a second. The median passes over cuts."""
    if face is None:
        return np.nan
    seconds, across, down = np.diff(face.path[:, :3], axis=0).T
    speeds = (np.hypot(across, down * face.aspect) / face.path[1:, 3] / seconds)[seconds < 1.5 / FPS]
    return float(np.median(speeds)) if len(speeds) >= FPS else np.nan


def cue_extractors(extractors: Iterable[Extractor]) -> list[Extractor]:
    """Those that go with a model's `extractors`: none unless it finds the rated person."""
    found: dict[str, Extractor] = {}
    for own in (own for own in extractors if own.person):
        if own.modality == "audio":
            found.setdefault("audio", VoiceCues(person=own.person))
        elif isinstance(own, FaceStates):
            settings = {name: value for name, value in vars(own).items() if name != "kind"}
            found.setdefault("face", FaceCues(**settings))
    return list(found.values())


def cues_of(clip: Clip, rows: Iterable[tuple[Extractor, Row]]) -> np.ndarray:
    """The `CUES` of a `clip`, from the `rows` of its cue extractors. What was not measured is NaN."""
    values = {"fillers_per_100_words": _fillers(clip)}
    for extractor, row in rows:
        if row.summary is not None:
            values |= zip(VOICE if extractor.modality == "audio" else FACE, row.summary.tolist(), strict=True)
    return np.array([values.get(name, np.nan) for name in CUES])


def _fillers(clip: Clip) -> float:
    """In the table's transcript. Whisper leaves most fillers out, so its own cannot tell."""
    words = re.findall(r"\w+", clip.transcript.casefold())
    fillers = [own for own in words if FILLER.fullmatch(own) and clip.language not in WORDS_THAT_LOOK_SO.get(own, ())]
    return 100 * len(fillers) / len(words) if words else np.nan
