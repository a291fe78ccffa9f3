"""What is asked of the decoder, and what it gives back."""

import io
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np

from thinslice.corpus.clips import WHOLE, Segment
from thinslice.notes import Note

RATE = 16_000
FULL_SCALE = 32768
SHORTEST = 0.95  # seconds: one, less what codecs trim
FPS = 3  # pictures that are searched for faces
SEEN_WITHIN = 0.5  # seconds from a picture with a face, for which it counts as on screen


class View(NamedTuple):
    """A square around a face."""

    side: float  # in face sizes
    below: float  # how far its centre lies under the face's, as a share of its side
    pixels: int
    most: int = 2**20  # beyond this many crops, every other one is dropped, so memory stays bounded


class Crop(NamedTuple):
    time: float  # in the recording
    jpeg: bytes


class FaceTrack(NamedTuple):
    path: np.ndarray  # (pictures, 4): the time, the centre as shares of the picture, the size as a share of its width
    crops: dict[View, list[Crop]]
    aspect: float = 1.0  # the picture's height over its width

    def during(self, spans: np.ndarray) -> np.ndarray:
        """Whether each of its pictures lies in these `spans` (stretches, 2) of time."""
        return within(self.path[:, 0], spans)


def within(times: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Whether the middle of the picture at each of these `times` lies in these `spans`, which are in order."""
    return np.searchsorted(spans.ravel(), times + 0.5 / FPS) % 2 == 1


@dataclass(frozen=True)
class Request:
    path: str
    segments: tuple[Segment, ...] = WHOLE
    sound: bool = False
    audio: str = ""  # `track N` or `channel N`
    pictures: bool = False
    views: tuple[View, ...] = ()  # to crop around a face
    still: bool = False  # the file is a photograph
    face_region: tuple[float, ...] = ()
    detector: bytes = b""
    quarter_turns: int = 0  # counter-clockwise, on top of the file's display matrix
    segmenter: str = ""  # the path of pyannote's model, to find who speaks when in the sound
    every_face: bool = False  # give the tracks of all people's faces, and not the main one's crops
    paths: tuple[np.ndarray, ...] = ()  # of faces whose mouths are to be followed, instead of any other work

    @property
    def span(self) -> Segment:
        return Segment(self.segments[0].start, self.segments[-1].end)


def pcm(samples: np.ndarray) -> bytes:
    """`samples` from -1 to 1, in 16 bits."""
    return (samples * FULL_SCALE).round().clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16).tobytes()


class Sound:
    """A clip's segments end to end: 16 kHz mono in a file of 16-bit samples, so that an hour takes no memory."""

    def __init__(self, file: IO[bytes], cuts: tuple[tuple[int, float], ...] = ((0, 0.0),)) -> None:
        """`cuts` has the first sample of each unbroken stretch, and its time in the recording."""
        self.file, self.cuts = file, cuts
        self.samples = file.seek(0, 2) // 2

    def read(self, start: int, stop: int) -> np.ndarray:
        """These samples, from -1 to 1."""
        self.file.seek(2 * start)
        return np.frombuffer(self.file.read(2 * (stop - start)), np.int16).astype(np.float32) / FULL_SCALE

    def looped(self, start: int, size: int) -> np.ndarray:
        """So many samples, wrapping round at the end."""
        rest = self.read(start, start + size)
        return np.concatenate([rest, np.resize(self.read(0, size - len(rest)), size - len(rest))])

    def times(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """Where in the recording these stretches of samples start and end: (stretches, 2), in seconds."""
        firsts, seconds = np.array(self.cuts).T
        samples = np.stack([starts, np.minimum(stops, self.samples) - 1], axis=1)
        cut = np.searchsorted(firsts, samples, side="right") - 1
        return seconds[cut] + (samples + [0, 1] - firsts[cut]) / RATE

    def samples_at(self, times: np.ndarray) -> np.ndarray:
        """The sample at each of these `times` of the recording, or the next one that the sound has."""
        firsts, seconds = np.array(self.cuts).T
        cut = (np.searchsorted(seconds, times, side="right") - 1).clip(0)
        ends = np.append(firsts[1:], self.samples)
        return np.clip(firsts[cut] + (times - seconds[cut]) * RATE, firsts[cut], ends[cut]).astype(int)

    def __reduce__(self) -> tuple[object, ...]:
        self.file.seek(0)
        return Sound, (io.BytesIO(self.file.read()), self.cuts)


@dataclass
class Stream:
    """What came of a recording's sound, or of its pictures."""

    seconds: float = 0.0
    problem: Note | None = None  # why there is nothing to use
    notes: list[Note] = field(default_factory=list)


@dataclass
class Recording:
    audio: Stream = field(default_factory=Stream)
    video: Stream = field(default_factory=Stream)
    sound: Sound | None = None
    cuts: tuple[tuple[int, float], ...] = ()  # of the sound
    sound_hash: str = ""  # of the samples, so the same in any file that holds this sound track
    crops: dict[View, list[Crop]] = field(default_factory=dict)
    quarter_turns: int = 0  # that put its pictures upright
    pieces: np.ndarray | None = None  # of speech, as `diarize` gives them
    piece_times: np.ndarray | None = None  # (pieces, 2)
    faces: list[FaceTrack] = field(default_factory=list)
    mouths: list[np.ndarray] = field(default_factory=list)  # for each path, (frames, 2): the time, and how it opened
    speaks_at: float | None = None  # a time at which the rated person speaks
    talking_share: float = np.nan  # theirs, of all speech
    face: FaceTrack | None = None  # theirs, while they speak, without its crops
    keeps_course: bool = False  # so extractors give their rows a `course`
    encoded: dict[object, Any] = field(default_factory=dict)  # states that several extractors share


def evenly[T](items: list[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[int((slot + 0.5) * len(items) / count)] for slot in range(count)]
