"""What a corpus is, once read."""

import dataclasses
import math
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thinslice.errors import InputError

BIG_FIVE = ("openness", "conscientiousness", "extraversion", "agreeableness", "neuroticism")
SPELLINGS = {"extroversion": "extraversion", "openness_to_experience": "openness"}
MAX_SECONDS = 6 * 3600
SELF = "self_"  # before a trait's name, marks the covariate that is its self-report
FEWEST_IN_GROUP = 5  # people; the figures of a smaller group would give away its members'


class Segment(NamedTuple):
    """A stretch of a recording, in seconds."""

    start: float = 0.0
    end: float = math.inf


WHOLE = (Segment(),)


@dataclass(frozen=True)
class Clip:
    """What was rated: one person, in some segments of one recording."""

    file: str  # where it is
    name: str = ""  # as the user wrote it
    person: str = ""
    split: str = ""
    transcript: str = ""
    language: str = ""
    segments: tuple[Segment, ...] = WHOLE  # in order, and apart
    audio: str = ""  # the person's own sound: another file, or `track N` or `channel N` of this one
    face_region: tuple[float, ...] = ()  # left, top, right, bottom, as shares of the picture or in pixels
    speaks_at: float | None = None  # a time in the recording at which the person speaks
    copy_of: str = ""  # the id of the clip that it is a slice or a degraded copy of
    degraded: bool = False  # its sound is to be made worse
    missing: str = ""  # why the file cannot be found
    cells: dict[str, Any] = field(default_factory=dict, compare=False)  # its table's other columns, for `predict`
    row: int = field(default=0, compare=False)  # its first in that table

    @classmethod
    def described(cls, file: str, start: float = 0.0, end: float = math.inf, **description: Any) -> "Clip":
        """From the cells of a table, in which a clip has one segment."""
        return cls(file, segments=(Segment(start, end),), **description)

    @property
    def label(self) -> str:
        """Its name, and what tells it from other clips of the same file."""
        spans = () if self.segments == WHOLE else self.segments
        parts = [f"{start:g} s to {'the end' if end == math.inf else f'{end:g} s'}" for start, end in spans]
        parts += [f"face in {' '.join(f'{edge:g}' for edge in self.face_region)}"] if self.face_region else []
        parts += [] if self.speaks_at is None else [f"speaks at {self.speaks_at:g} s"]
        parts += [posixpath.basename(self.audio)] if self.audio else []
        return f"{self.name} ({', '.join(parts)})" if parts else self.name

    @property
    def audio_file(self) -> str:
        return self.file if not self.audio or self.audio.startswith(("track ", "channel ")) else self.audio


@dataclass(frozen=True)
class Trait:
    name: str  # plain, the same in every corpus
    column: str  # as the user wrote it
    low: float = 0.0
    high: float = 1.0
    binary: bool = False  # raters said yes or no, so a label is the share of yes and a score a probability

    @property
    def head(self) -> str:
        if self.name in BIG_FIVE:
            return "big_five"
        if self.name == "interview":
            return "interview"
        return "hexaco" if self.name.startswith("hexaco_") else "other"

    @property
    def score_columns(self) -> list[str]:
        return [self.column, f"{self.column}_low", f"{self.column}_high"]

    def on_scale(self, values: Any) -> Any:
        """From 0 to 1, to the user's scale."""
        return self.low + values * (self.high - self.low)


@dataclass
class Corpus:
    source: str
    clips: list[Clip]
    traits: list[Trait]
    ratings: list[dict[str, np.ndarray]]  # for each clip, each rater's values from 0 to 1; NaN is missing
    labels: np.ndarray  # (clips, traits): the mean over raters
    groups: dict[str, list[str]]
    has_people: bool
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    covariates: dict[str, np.ndarray] = field(default_factory=dict)  # numbers about each clip's person; NaN is missing
    reading: list[str] = field(default_factory=list)  # what was taken for what

    @property
    def people(self) -> np.ndarray:
        """Each clip's person, or its file where people are unknown, as whole numbers."""
        return np.unique([identity(clip) for clip in self.clips], return_inverse=True)[1]

    @property
    def has_copies(self) -> bool:
        return any(clip.copy_of for clip in self.clips)

    def validate(self) -> None:
        if self.errors:
            raise InputError("\n  ".join([f"{self.source} cannot be used as it is:", *self.errors]))

    def take(self, positions: Sequence[int]) -> "Corpus":
        return dataclasses.replace(
            self,
            clips=[self.clips[position] for position in positions],
            ratings=[self.ratings[position] for position in positions],
            labels=self.labels[list(positions)],
            groups={name: [values[position] for position in positions] for name, values in self.groups.items()},
            covariates={name: values[list(positions)] for name, values in self.covariates.items()},
        )

    def with_traits(self, names: Sequence[str]) -> "Corpus":
        columns = [[trait.name for trait in self.traits].index(name) for name in names]
        return dataclasses.replace(
            self,
            traits=[self.traits[column] for column in columns],
            ratings=[{rater: values[columns] for rater, values in given.items()} for given in self.ratings],
            labels=self.labels[:, columns],
        )

    def traits_of(self, heads: Sequence[str]) -> list[str]:
        """The names of the traits under these heads, or of all traits."""
        present = {trait.head for trait in self.traits}
        if absent := [head for head in heads if head not in present]:
            raise InputError(
                f"The corpus has no labels for the head '{absent[0]}'. It has: {', '.join(sorted(present))}."
            )
        return [trait.name for trait in self.traits if not heads or trait.head in heads]


def is_usual_trait(name: str) -> bool:
    """Whether a column of this plain name is a label without being named as one."""
    return name in (*BIG_FIVE, *SPELLINGS, "interview") or name.startswith("hexaco_")


def person_id(name: str) -> str:
    """A person's name without regard to case or spacing."""
    return " ".join(name.casefold().split())


def identity(clip: Clip) -> str:
    return person_id(clip.person) or clip.name
