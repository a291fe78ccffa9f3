"""Which features a model reads, and the keys that name everything that made them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from thinslice import files
from thinslice.config.recipe import Recipe
from thinslice.corpus.clips import Clip
from thinslice.features.recording import SHORTEST
from thinslice.models.sources import Source

# Raise a feature's number whenever its code would give other values. Stored features are then made anew, and
# models trained on the old ones are refused rather than scored wrongly, until a migration says otherwise.
VERSIONS = {
    "mfcc": 1,
    "logmel": 1,
    "waveform": 1,
    "audio_states": 2,
    "faces": 1,
    "still": 1,
    "face_states": 1,
    "transcript": 1,
    "text_states": 2,
}
# Raise a number here for a fix that changes the values of misread files alone. Stored features are then made anew,
# and models go on scoring.
FIXES = {"faces": 1, "face_states": 1, "text_states": 1}
TRANSCRIBER_VERSION = 2
MODALITY = {
    **dict.fromkeys(("mfcc", "logmel", "waveform", "audio_states"), "audio"),
    **dict.fromkeys(("faces", "still", "face_states"), "face"),
    **dict.fromkeys(("transcript", "text_states"), "text"),
}


@dataclass
class Row:
    """One feature of one clip."""

    seconds: float = 0.0
    problem: str = ""  # why the clip has no such feature
    unreadable: bool = False  # the problem is with the whole recording
    note: str = ""  # what a user should know, though the feature is there
    values: np.ndarray | None = None  # (steps, width)
    summary: np.ndarray | None = None  # a frozen encoder's layers, pooled over the clip
    images: list[bytes] = field(default_factory=list)  # JPEG
    text: str = ""
    language: str = ""
    sound_hash: str = ""  # of the samples that an audio feature was made from
    transient: bool = False  # the problem may pass, so this row is never stored

    @property
    def size(self) -> int:
        arrays = sum(array.nbytes for array in (self.values, self.summary) if array is not None)
        return 500 + arrays + sum(map(len, self.images)) + len(self.text)


Example = dict[str, Row]  # by modality; one that the clip lacks is absent


@dataclass(frozen=True)
class Extraction:
    inputs: dict[str, str]  # the feature that each modality is read from
    sources: dict[str, Source]  # the hub models, by modality, and the one for `speech`
    detector: bytes = b""  # YuNet's ONNX file; empty for OpenCV's cascade

    @property
    def features(self) -> list[str]:
        """All that is stored: the inputs, and the transcript that a text encoder read."""
        return [*(["transcript"] if "text_states" in self.inputs.values() else []), *self.inputs.values()]

    @property
    def detector_name(self) -> str:
        return f"yunet-{files.digest(self.detector.hex())[:12]}" if self.detector else "cascade"

    def settings(self, feature: str) -> dict[str, str | int]:
        settings: dict[str, str | int] = {"feature": feature, "version": VERSIONS[feature]}
        if feature in FIXES:
            settings["fixes"] = FIXES[feature]
        if MODALITY[feature] == "face":
            settings["detector"] = self.detector_name
        if feature.endswith("_states"):
            settings["encoder"] = self.sources[MODALITY[feature]].revision
        return settings

    def folder(self, feature: str) -> str:
        return f"{feature}-{files.digest(self.settings(feature))[:12]}"

    def key(self, modality: str, clip: Clip, hashes: Mapping[str, str]) -> str:
        """Names a clip's row in any feature of a modality; `hashes` has the content of each file."""
        passage = [float(clip.start), clip.end]
        if modality == "face":
            return files.digest(hashes[clip.file], passage, clip.face_region)
        sound = [hashes[clip.audio_file], passage, clip.audio if clip.audio_file == clip.file else ""]
        if modality == "text":
            words = clip.transcript or [self.sources["speech"].revision, TRANSCRIBER_VERSION]
            return files.digest(sound, clip.language, words)
        return files.digest(sound)

    def only(self, modalities: list[str]) -> "Extraction":
        roles = [*modalities, *(["speech"] if "text" in modalities else [])]
        return Extraction(
            {modality: feature for modality, feature in self.inputs.items() if modality in modalities},
            {role: source for role, source in self.sources.items() if role in roles},
            self.detector if "face" in modalities else b"",
        )


def input_feature(recipe: Recipe, modality: str) -> str:
    encoder = recipe.encoder(modality)
    if recipe.model == "gram":
        return "mfcc"
    if encoder.frozen:
        return f"{modality}_states"
    return {"audio": "waveform" if encoder.encoder else "logmel", "face": "faces", "text": "transcript"}[modality]


def clip_id(clip: Clip, hashes: Mapping[str, str]) -> str:
    """Names a rated passage by its content, wherever the file is and whatever it is called."""
    sound = hashes[clip.audio_file] if clip.audio_file != clip.file else clip.audio
    return files.digest(hashes[clip.file], float(clip.start), clip.end, sound, clip.face_region)


def why_unusable(rows: Mapping[str, Row]) -> str:
    """The reason why a clip with these rows, by modality, can be neither trained on nor scored; or nothing."""
    if unreadable := [row.problem for row in rows.values() if row.unreadable]:
        return unreadable[0]
    if 0 < max(row.seconds for row in rows.values()) < SHORTEST:
        return "it lasts under a second"
    if all(row.problem for row in rows.values()):
        return "; ".join(dict.fromkeys(row.problem for row in rows.values()))
    return ""
