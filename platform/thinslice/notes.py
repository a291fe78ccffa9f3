"""What is said about a clip. Logic reads a note's code; `str` gives its wording, for people and for tables."""

from collections.abc import Iterable
from enum import Enum
from typing import Any, NamedTuple


class Code(Enum):
    # Why a clip has no feature, or no score
    UNREADABLE = "{reason}"
    TRANSIENT = "{cause}"  # it may lie with the machine, so it is never stored
    TOO_SHORT = "it lasts under a second"
    NO_AUDIO_TRACK = "no audio track"
    SHORT_AUDIO = "under a second of audio"
    SILENT = "the audio is silent"
    NO_SPEECH = "no speech"
    NO_VIDEO_TRACK = "no video track"
    NO_FACE = "no face was found"
    UNSEEN = "no face moves with the voice"
    UNMATCHED = "several faces are seen, and none clearly moves with the voice: give a face_region"
    TOSS_UP = "nobody clearly speaks most, so name the rated person by one of: {people}"
    NO_VOICE_OF_THE_FACE = "no voice clearly goes with the face_region, so name the rated person by one of: {people}"
    FACES_TOSS_UP = "nobody speaks and no face is clearly the main one, so name the rated person by one of: {people}"
    NOBODY_SPEAKS = "nobody speaks at {time:g} s; the recording has {people}"
    # On a recording
    CUT_SHORT = "the file is cut short: {used:.1f} s of {stated:.1f} s were used"
    UNCLOSED = "the file is cut short: its first {used:.1f} s were used"
    PASSAGE_CUT_SHORT = "the passage is cut short: the recording ends at {used:.1f} s, not at {stated:g} s"
    DAMAGED = "the file is damaged or cut short; what could be decoded was used"
    OTHER_TRACK = "audio track {number} was used, since the default track is silent"
    TURNED = "the picture was {lying}, and was turned"
    SECOND_FACE = "a second face recurs"
    NO_VOICE = "no voice was found, so all of the sound was used"
    TOOK = "{people} people speak: took the one who speaks at {time:g} s, for {seconds:.0f} s"
    TOOK_FACE = "{faces} faces are seen: took the one that moves with the voice, {across:.0%} of the way across"
    FORMAT_1 = "{text}"  # format 1 stored the wording alone
    # On a score
    GENERATED = "the model learnt from generated clips, and says nothing about real people"
    WITHOUT = "scored without {modality}: {problem}"
    OTHER_LENGTH = "it lasts {own}, but the training clips lasted {usual}"
    OTHER_LANGUAGE = "its language ({own}) is not that of the training clips ({usual})"
    NOVEL = "it is unlike the training clips in {inputs}, so the intervals may not hold"
    NO_INTERVAL = "no interval: fewer than {fewest} people with such clips and labels were held out"
    TOO_BRIEF = "no interval: the model's error was not measured on as little as {seconds:.1f} s"
    NO_HUMAN_CORRELATIONS = "no human correlations: fewer than {fewest} people with such clips were held out"
    HUMAN_GAP = "on held-out people, the correlations stayed {gap:.2f} from the raters'"

    def __call__(self, **values: Any) -> "Note":
        return Note(self, values)


class Note(NamedTuple):
    code: Code
    values: dict[str, Any]

    def __str__(self) -> str:
        return self.code.value.format(**self.values)


UNDECIDED = (Code.TOSS_UP, Code.NO_VOICE_OF_THE_FACE, Code.FACES_TOSS_UP, Code.NOBODY_SPEAKS)
SEVERAL_PEOPLE = (Code.TOOK, Code.TOOK_FACE, Code.SECOND_FACE, Code.UNMATCHED)
DAMAGE = (Code.CUT_SHORT, Code.UNCLOSED, Code.PASSAGE_CUT_SHORT, Code.DAMAGED, Code.FORMAT_1)


def worded(notes: Iterable[Note | None]) -> str:
    return "; ".join(dict.fromkeys(str(note) for note in notes if note))
