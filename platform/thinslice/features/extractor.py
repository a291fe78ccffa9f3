"""What an extractor is, and what it gives. torch takes seconds to import, so each imports it only to extract."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from thinslice import files
from thinslice.config.recipe import Modality
from thinslice.config.schema import dump, validated
from thinslice.corpus.clips import Clip
from thinslice.media.recording import SHORTEST, Recording, View
from thinslice.models.sources import Source
from thinslice.notes import UNDECIDED, Code, Note, worded


class Course(NamedTuple):
    """A summary, moment by moment."""

    times: np.ndarray  # (moments,), in the recording
    deviations: np.ndarray  # (moments, summary): to first order, what each adds to the summary


@dataclass
class Row:
    """One feature of one clip."""

    seconds: float = 0.0
    problem: Note | None = None  # why the clip has no such feature
    notes: list[Note] = field(default_factory=list)
    values: np.ndarray | None = None  # (steps, width)
    summary: np.ndarray | None = None  # the whole clip as one vector, which ridge regression reads
    images: list[bytes] = field(default_factory=list)  # JPEG
    text: str = ""
    language: str = ""
    times: np.ndarray | None = None  # (steps, 2): where in the recording each step, image or word starts and ends
    sound_hash: str = ""  # of the samples that an audio feature was made from
    speaks_at: float | None = None  # a time at which the person who was taken speaks
    course: Course | None = None  # made on request, and never stored

    @property
    def size(self) -> int:
        arrays = sum(array.nbytes for array in (self.values, self.summary, self.times) if array is not None)
        return 500 + arrays + sum(map(len, self.images)) + len(self.text)

    def has(self, *codes: Code) -> bool:
        return any(note and note.code in codes for note in (self.problem, *self.notes))


Example = dict[str, Row]  # by the name of the model's input; one that the clip lacks is absent


@validated
class FaceDetector:
    name: str = "cascade"
    weights: Annotated[bytes, Field(exclude=True, repr=False)] = b""  # YuNet's ONNX file; none for OpenCV's cascade

    @classmethod
    def of(cls, weights: bytes) -> "FaceDetector":
        return cls(name=f"yunet-{files.digest(weights.hex())[:12]}", weights=weights) if weights else cls()


@validated
class PersonFinder:
    """How the rated person is found, before any extractor reads a recording."""

    segmenter: Source
    keep_level: bool = False
    revision: ClassVar[int] = 1  # as an extractor's


@validated
class Extractor:
    """Makes one feature of a decoded clip. Its fields are its cache key, and travel inside each model."""

    kind: str
    person: PersonFinder | None = None  # without it, all of the sound and the largest face are read
    modality: ClassVar[Modality | Literal["voices"]]
    cost: ClassVar[float] = 0.002  # CPU seconds for each second of a recording, roughly
    uses_encoder: ClassVar[bool] = False  # so a GPU is of use
    # Raise it for a fix: stored rows are made again, and models go on scoring. Other values need a new field.
    revision: ClassVar[int] = 1

    @property
    def folder(self) -> str:
        """Of its shards."""
        return f"{self.kind}-{files.digest(dump(self), self.revision, self.person and self.person.revision)[:12]}"

    @property
    def requires(self) -> "Extractor | None":
        """The feature that this one is made from, if it is not made from the recording."""
        return None

    @property
    def crops(self) -> tuple[View, ...]:
        """What the decoder must cut out around the face."""
        return ()

    @property
    def layers_needed(self) -> float:
        """Of its encoder. Extractors that need more run first, and the others take their states."""
        return 0

    def trained_on(self, seconds: list[float]) -> Self:
        """As a model holds it whose training clips last so many `seconds`. It gives those clips the same rows.

        With none, it is as it was before training.
        """
        return self

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        """Fill in the `row`, which has its length and notes, or is a copy of the row that this one `requires`."""
        raise NotImplementedError


def _passage(clip: Clip) -> list[float | None]:
    return [float(time) if time < np.inf else None for segment in clip.segments for time in segment]


def row_key(modality: str, clip: Clip, hashes: Mapping[str, str], detector: str = "") -> str:
    """Names a clip's row in any feature of a modality.

    Args:
        modality: The extractor's.
        clip: The clip.
        hashes: The content hash of each file.
        detector: The name of the face detector, by which a `face_region` picks a voice.
    """
    sound = [hashes[clip.audio_file], _passage(clip), clip.audio if clip.audio_file == clip.file else ""]
    if modality == "voices":
        return files.digest("voices", sound)
    pictures = [hashes[clip.file], _passage(clip), clip.face_region]
    # Whatever else can decide who is read. A clip that has none of it keeps the key that format 1 gave it.
    rest: list[object] = [] if clip.speaks_at is None else [clip.speaks_at]
    rest += [clip.copy_of, clip.degraded] if clip.copy_of else []
    if modality == "face":
        return files.digest(*pictures, *rest, *([sound] if clip.audio else []))
    rest += [pictures, detector] if clip.face_region else []
    return files.digest(sound, *([clip.language, clip.transcript] if modality == "text" else []), *rest)


def clip_id(clip: Clip, hashes: Mapping[str, str]) -> str:
    """Names a clip by its content, wherever the file is and whatever it is called."""
    sound = hashes[clip.audio_file] if clip.audio_file != clip.file else clip.audio
    speaks_at = [] if clip.speaks_at is None else [clip.speaks_at]
    return clip.copy_of or files.digest(hashes[clip.file], *_passage(clip), sound, clip.face_region, *speaks_at)


def detector_of(extractors: Iterable[Extractor]) -> FaceDetector:
    return next((own.detector for own in extractors if hasattr(own, "detector")), FaceDetector())


def why_unusable(rows: Mapping[str, Row]) -> str:
    """The reason why a clip with these rows can be neither trained on nor scored; or nothing."""
    if unreadable := [row.problem for row in rows.values() if row.has(Code.UNREADABLE, Code.TRANSIENT, *UNDECIDED)]:
        return str(unreadable[0])
    if 0 < max(row.seconds for row in rows.values()) < SHORTEST:
        return str(Code.TOO_SHORT())
    return worded(row.problem for row in rows.values()) if all(row.problem for row in rows.values()) else ""
