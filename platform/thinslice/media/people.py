"""The people in a recording, and which of them is the rated one."""

import dataclasses
from functools import cached_property

import numpy as np

from thinslice.corpus.clips import Clip
from thinslice.media import lip_sync
from thinslice.media.recording import RATE, FaceTrack, Recording, Sound
from thinslice.media.turns import level_of, turns_of
from thinslice.notes import Code, Note

CLEARLY_MOST, CLEARLY_BEST = 1.25, 1.1  # times the runner-up's seconds, and its evidence from the lips
FAINT, CROSSTALK = 18, 10  # dB below the loudest voice: anywhere, and on a person's own microphone
NEAR = 1.5  # seconds by which `speaks_at` may miss a turn
FEWEST_SAMPLES = RATE // 3  # of speech
MOST_LISTED = 6
ONE_PERSONS = ("person", "transcript", "face_region")  # columns that cannot hold for each person


class Undecided(Exception):
    """The rated person cannot be named. Its argument is the note that says why."""


class People:
    """The voices of an `audio` recording, and the faces of a `video` one, whose mouths `follow` decodes on demand."""

    def __init__(self, audio: Recording, video: Recording, follow: lip_sync.Follow) -> None:
        self.audio, self.video, self.follow = audio, video, follow
        self.faces, self.voices = video.faces, list[np.ndarray]()  # each voice as its turns; the first speaks most
        if audio.sound and audio.pieces is not None:
            self.sound: Sound = audio.sound
            self.pieces = audio.pieces
            voices = (turns_of(audio.pieces, voice, audio.sound) for voice in np.unique(audio.pieces[:, 2]))
            self.voices = sorted((own for own in voices if np.diff(own).sum() >= FEWEST_SAMPLES), key=seconds_of)[::-1]

    @cached_property
    def match(self) -> lip_sync.Match:
        return lip_sync.match_faces(self.sound, self.voices, self.faces, self.follow)

    def spans(self, voice: int) -> np.ndarray:
        return self.sound.times(*self.voices[voice].T)

    def speaks_at(self, voice: int) -> float:
        """The middle of a `voice`'s most typical piece or, if there is no other voice, of its longest turn."""
        turns = self.voices[voice]
        middles = self.pieces[:, :2].mean(1).astype(int)
        own = np.searchsorted(turns.ravel(), middles) % 2 == 1
        sample = int(turns[np.diff(turns).argmax()].mean())
        if len(self.voices) > 1 and own.any():
            sample = middles[own][self.pieces[own, 3].argmax()]
        return round(float(self.sound.times(np.array([sample]), np.array([sample + 1]))[0, 0]), 1)

    def region(self, face: FaceTrack) -> tuple[float, ...]:
        """The part of the picture that lies nearer to this `face` than to those beside it."""
        edges, centre = [0.0, 0.0, 1.0, 1.0], np.median(face.path[:, 1:3], axis=0)
        for other in (np.median(own.path[:, 1:3], axis=0) for own in self.beside(face)):
            axis = int(np.abs(other - centre).argmax())
            side, middle = axis + 2 * int(other[axis] > centre[axis]), round(float(other[axis] + centre[axis]) / 2, 2)
            edges[side] = (min if side > 1 else max)(edges[side], middle)
        return tuple(edges)

    def beside(self, face: FaceTrack) -> list[FaceTrack]:
        """The faces that are on screen with this `face`, and so are other people's."""
        together = ((own, np.isin(own.path[:, 0], face.path[:, 0]).sum()) for own in self.faces if own is not face)
        return [own for own, pictures in together if pictures >= 0.3 * min(len(own.path), len(face.path))]

    def listed(self) -> str:
        voices = (
            f"speaks_at={self.speaks_at(n):g} (speaks for {seconds_of(own):.0f} s)" for n, own in enumerate(self.voices)
        )
        return ", ".join(list(voices)[:MOST_LISTED])

    def rated_voice(self, clip: Clip) -> int | None:
        """The one that the `clip` names, or else the one that clearly speaks most."""
        if clip.speaks_at is not None:
            return self._voice_at(clip.speaks_at)
        if len(self.voices) < 2:
            return 0 if self.voices else None
        return self._voice_of_the_face() if clip.face_region and not clip.audio else self._main_voice(bool(clip.audio))

    def _main_voice(self, own_microphone: bool) -> int:
        levels = np.array([level_of(self.sound, own) for own in self.voices])
        fainter = levels.max() - levels
        weights = fainter < CROSSTALK if own_microphone else np.where(fainter < FAINT, 1, 0.5)
        second, most = np.sort(seconds := weights * np.array(list(map(seconds_of, self.voices))))[-2:]
        if most <= CLEARLY_MOST * second:
            raise Undecided(Code.TOSS_UP(people=self.listed()))
        return int(seconds.argmax())

    def _voice_of_the_face(self) -> int:
        second, best = np.sort(evidence := self.match.evidence[:, 0] if self.faces else np.zeros(2))[-2:]
        if best <= max(CLEARLY_BEST * second, lip_sync.CHANCE / 2):
            raise Undecided(Code.NO_VOICE_OF_THE_FACE(people=self.listed()))
        return int(evidence.argmax())

    def _voice_at(self, time: float) -> int:
        distances = [np.abs(time - np.clip(time, *self.spans(voice).T)).min() for voice in range(len(self.voices))]
        if min(distances, default=np.inf) > NEAR:
            raise Undecided(Code.NOBODY_SPEAKS(time=time, people=self.listed() or "no voice"))
        return int(np.argmin(distances))

    def face_of(self, voice: int, clip: Clip) -> FaceTrack | Note:
        """The face that moves with a `voice` of the `clip`, or why there is none."""
        visible = lip_sync.visible_shares(self.spans(voice), self.faces)
        if not visible.any():
            return Code.UNSEEN()
        if (visible >= 0.25 * visible.max()).sum() == 1 and (len(self.voices) == 1 or clip.face_region):
            return self.faces[visible.argmax()]
        sync, evidence = self.match
        anothers = (sync[voice] < lip_sync.SURE) & (sync.max(0) > lip_sync.SURE + 0.1)
        own = evidence[voice] * ~anothers
        face = self.faces[own.argmax()]
        if not own.any():
            return Code.UNSEEN()
        rivals = (own[n] for n, other in enumerate(self.faces) if any(other is one for one in self.beside(face)))
        return face if own.max() > CLEARLY_BEST * max(rivals, default=0) else Code.UNMATCHED()

    def main_faces(self) -> list[FaceTrack]:
        """Where nobody speaks: the face that is largest for longest, and those beside it that nearly are."""
        main, least = self.faces[0], self.faces[0].path[:, 3].sum() / CLEARLY_MOST
        return [main, *(own for own in self.beside(main) if own.path[:, 3].sum() > least)]

    def clips(self, clip: Clip) -> list[Clip]:
        """A `clip` for each person, named by a time at which they speak or, in a silent video, by where they are."""
        faces = [self.faces[0], *self.beside(self.faces[0])] if self.faces and not clip.face_region else []
        if max(len(self.voices), len(faces)) < 2:
            return [clip]
        cells = {
            title: cell for title, cell in clip.cells.items() if title.casefold().replace(" ", "_") not in ONE_PERSONS
        }
        anyone = dataclasses.replace(clip, person="", transcript="", face_region=(), speaks_at=None, cells=cells)
        if self.voices:
            times = sorted(map(self.speaks_at, range(len(self.voices))))
            return [dataclasses.replace(anyone, speaks_at=time) for time in times]
        regions = sorted(map(self.region, faces))
        return [
            dataclasses.replace(anyone, face_region=own, cells=cells | {"face_region": edges_of(own)})
            for own in regions
        ]


def edges_of(region: tuple[float, ...]) -> str:
    """A `region` as a table has it."""
    return " ".join(f"{edge:g}" for edge in region)


def seconds_of(turns: np.ndarray) -> float:
    return float(np.diff(turns).sum()) / RATE
