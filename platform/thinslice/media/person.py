"""Keep only what is the rated person's: their turns, and their face while they speak."""

import numpy as np

from thinslice import files
from thinslice.corpus.clips import Clip
from thinslice.media.degradation import degradation
from thinslice.media.people import People, Undecided, edges_of, seconds_of
from thinslice.media.recording import RATE, FaceTrack, within
from thinslice.media.turns import lengthened, levelled, rewritten
from thinslice.notes import Code


def keep_rated_person(people: People, clip: Clip, keep_level: bool) -> None:
    """Change the sound and the crops of the recordings, or give both the problem that nobody can be named.

    Args:
        people: Those in the recordings.
        clip: What the user said about the person.
        keep_level: Leave the sound as loud as it is.
    """
    audio, video = people.audio, people.video
    video.faces = []
    try:
        voice = people.rated_voice(clip)
        if people.faces and voice is None:
            _keep_main_face(people)
    except Undecided as undecided:
        audio.audio.problem = video.video.problem = undecided.args[0]
        return
    if voice is not None:
        _name(people, voice, clip)
        if people.faces:
            _keep_face(people, voice, clip)
    if audio.sound:
        _keep_voice(people, voice, clip, keep_level)


def _name(people: People, voice: int, clip: Clip) -> None:
    audio, video = people.audio, people.video
    audio.speaks_at = video.speaks_at = people.speaks_at(voice)
    video.video.seconds = min(video.video.seconds, max(1.0, seconds := seconds_of(people.voices[voice])))
    audio.talking_share = seconds / sum(map(seconds_of, people.voices))
    if len(people.voices) > 1:
        time = audio.speaks_at if clip.speaks_at is None else clip.speaks_at
        note = Code.TOOK(people=len(people.voices), time=time, seconds=seconds)
        audio.audio.notes.append(note)
        video.video.notes.append(note)
        audio.sound_hash = files.digest(audio.sound_hash, audio.speaks_at)


def _keep_main_face(people: People) -> None:
    if len(faces := people.main_faces()) > 1:
        regions = map(edges_of, sorted(map(people.region, faces)))
        raise Undecided(Code.FACES_TOSS_UP(people=", ".join(f"face_region={region}" for region in regions)))
    people.video.crops, people.video.face = faces[0].crops, faces[0]._replace(crops={})
    if any(len(own.path) >= max(3, 0.1 * len(faces[0].path)) for own in people.beside(faces[0])):
        people.video.video.notes.append(Code.SECOND_FACE())


def _keep_face(people: People, voice: int, clip: Clip) -> None:
    video, face, spans = people.video, people.face_of(voice, clip), people.spans(voice)
    if not isinstance(face, FaceTrack):
        video.video.problem = face
        return
    video.face = face._replace(path=face.path[face.during(spans)], crops={})
    for view, crops in face.crops.items():
        speaking = within(np.array([crop.time for crop in crops]), spans)
        video.crops[view] = [crop for crop, kept in zip(crops, speaking, strict=True) if kept] or crops
    if others := people.beside(face):
        video.video.notes.append(Code.TOOK_FACE(faces=1 + len(others), across=np.median(face.path[:, 1]).item()))


def _keep_voice(people: People, voice: int | None, clip: Clip, keep_level: bool) -> None:
    audio, sound = people.audio, people.sound
    turns = np.array([[0, sound.samples]]) if voice is None else lengthened(people.voices[voice], sound)
    if clip.degraded:
        with sound.file:
            sound = rewritten(sound, turns, degradation(int(clip.copy_of, 16)))
        turns = np.array([[0, sound.samples]])
    with sound.file:
        audio.sound = rewritten(sound, turns, lambda wave: wave) if keep_level else levelled(sound, turns)
    audio.audio.seconds = audio.sound.samples / RATE
    audio.audio.notes += [Code.NO_VOICE()] * (voice is None)
