"""What is asked of the decoder, and what it gives back."""

import io
from dataclasses import dataclass, field
from typing import IO, NamedTuple, TypeVar

import numpy as np

from thinslice.corpus.clips import WHOLE, Segment
from thinslice.notes import Note

T = TypeVar("T")

RATE = 16_000
FULL_SCALE = 32768
SHORTEST = 0.95  # seconds: one, less what codecs trim
FPS = 3  # pictures that are searched for faces


class View(NamedTuple):
    """A square around a face."""

    side: float  # in face sizes
    below: float  # how far its centre lies under the face's, as a share of its side
    pixels: int
    most: int = 2**20  # beyond this many crops, every other one is dropped, so memory stays bounded


class Crop(NamedTuple):
    time: float  # in the recording
    jpeg: bytes


@dataclass(frozen=True)
class Request:
    path: str
    segments: tuple[Segment, ...] = WHOLE
    sound: bool = False
    audio: str = ""  # `track N` or `channel N`
    views: tuple[View, ...] = ()  # crops of the main face; none leaves the video undecoded
    still: bool = False  # the file is a photograph
    face_region: tuple[float, ...] = ()
    detector: bytes = b""
    quarter_turns: int = 0  # counter-clockwise, on top of the file's display matrix

    @property
    def span(self) -> Segment:
        return Segment(self.segments[0].start, self.segments[-1].end)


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


def evenly(items: list[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[int((slot + 0.5) * len(items) / count)] for slot in range(count)]
