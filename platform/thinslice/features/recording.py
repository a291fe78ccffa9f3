"""What is asked of the decoder, and what it gives back."""

import io
from dataclasses import dataclass, field
from typing import IO

import numpy as np

RATE = 16_000
FULL_SCALE = 32768
SHORTEST = 0.95  # seconds: one, less what codecs trim


@dataclass(frozen=True)
class Request:
    path: str
    start: float = 0.0
    end: float | None = None
    sound: bool = False
    audio: str = ""  # `track N` or `channel N`
    views: tuple[str, ...] = ()  # crops of the main face; none leaves the video undecoded
    face_region: tuple[float, ...] = ()
    detector: bytes = b""
    quarter_turns: int = 0  # counter-clockwise, on top of the file's display matrix


class Sound:
    """16 kHz mono in a file of 16-bit samples, so that an hour of it takes no memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.samples = file.seek(0, 2) // 2

    def read(self, start: int, stop: int) -> np.ndarray:
        """These samples, from -1 to 1."""
        self.file.seek(2 * start)
        return np.frombuffer(self.file.read(2 * (stop - start)), np.int16).astype(np.float32) / FULL_SCALE

    def looped(self, start: int, size: int) -> np.ndarray:
        """So many samples, going on from the first after the last."""
        rest = self.read(start, start + size)
        return np.concatenate([rest, np.resize(self.read(0, size - len(rest)), size - len(rest))])

    def __reduce__(self) -> tuple[object, ...]:
        self.file.seek(0)
        return Sound, (io.BytesIO(self.file.read()),)


@dataclass
class Recording:
    sound: Sound | None = None
    sound_seconds: float = 0.0
    no_sound: str = ""  # why
    sound_hash: str = ""  # of the samples, so the same in any file that holds this sound track
    sound_note: str = ""
    crops: dict[str, list[bytes]] = field(default_factory=dict)
    video_seconds: float = 0.0
    no_face: str = ""  # why
    second_face: bool = False
    picture_note: str = ""
    damage: str = ""


def evenly(pictures: list[bytes], most: int) -> list[bytes]:
    count = min(most, len(pictures))
    return [pictures[int((slot + 0.5) * len(pictures) / count)] for slot in range(count)]
