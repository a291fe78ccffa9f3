"""The one path from a file to its features: `decode_all`, which needs a CPU, then `encode`, which can use a GPU."""

import dataclasses
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache

import numpy as np

from thinslice import files
from thinslice.corpus.clips import Clip
from thinslice.errors import Transient, Unreadable
from thinslice.features.decoder import Decoder
from thinslice.features.recording import FULL_SCALE, Recording, Request, evenly
from thinslice.features.spec import MODALITY, Extraction, Row

VIEWS = {"faces": ("faces",), "face_states": ("head", "body"), "still": ("still",)}
SECOND_FACE = "a second face recurs"
NO_SPEECH = "no speech"
THUMBNAILS = 4

Decoded = tuple[Recording | Unreadable, Recording | Unreadable]  # what was heard, and what was seen


@dataclass(frozen=True)
class Order:
    """A clip, and the features to make of it."""

    clip: Clip
    features: tuple[str, ...]
    transcript: Row | None = None  # one that is stored already

    @property
    def needs_sound(self) -> bool:
        modalities = {MODALITY[feature] for feature in self.features}
        return "audio" in modalities or ("text" in modalities and not self.transcript)

    @property
    def needs_encoder(self) -> bool:
        transcribed = "transcript" in self.features and not self.clip.transcript
        return transcribed or any(feature.endswith("_states") for feature in self.features)


@cache
def decoder() -> Decoder:
    return Decoder()


def decode_all(extraction: Extraction, orders: Sequence[Order]) -> Iterator[Decoded]:
    """Decode one clip ahead of the caller. The first starts at once, so it overlaps with loading the models."""
    pool = ThreadPoolExecutor(1)
    coming = [pool.submit(_decode, extraction, order) for order in orders[:1]]

    def results() -> Iterator[Decoded]:
        with pool:
            for position in range(len(orders)):
                coming.extend(pool.submit(_decode, extraction, order) for order in orders[position + 1 : position + 2])
                yield coming.pop(0).result()

    return results()


def _decode(extraction: Extraction, order: Order) -> Decoded:
    clip = order.clip
    views = tuple(view for feature in order.features for view in VIEWS.get(feature, ()))
    request = Request("", clip.start, clip.end, face_region=clip.face_region, detector=extraction.detector)

    def ask(place: str, sound: bool, views: tuple[str, ...]) -> Recording | Unreadable:
        if not sound and not views:
            return Recording()
        audio = clip.audio if clip.audio_file == clip.file else ""
        try:
            with files.on_disk(place) as path:
                return decoder()(dataclasses.replace(request, path=path, sound=sound, audio=audio, views=views))
        except Unreadable as problem:
            return problem

    if clip.audio_file == clip.file:
        both = ask(clip.file, order.needs_sound, views)
        if isinstance(both, Recording) or not (order.needs_sound and views):
            return both, both
    # Sound and picture are stored under keys of their own, so neither may be blamed for a fault of the other.
    return ask(clip.audio_file, order.needs_sound, ()), ask(clip.file, False, views)


def encode(extraction: Extraction, order: Order, decoded: Decoded) -> dict[str, Row]:
    """Each ordered feature's row."""
    (heard, seen), rows, transcript = decoded, {}, order.transcript
    for feature in order.features:
        recording = seen if MODALITY[feature] == "face" else heard
        if isinstance(recording, Unreadable):
            rows[feature] = Row(problem=str(recording), unreadable=True, transient=isinstance(recording, Transient))
        elif MODALITY[feature] == "audio":
            rows[feature] = _audio(extraction, feature, recording)
        elif MODALITY[feature] == "face":
            rows[feature] = _face(extraction, feature, recording)
        else:
            transcript = transcript or _transcript(extraction, order.clip, recording)
            rows[feature] = transcript if feature == "transcript" else _text_states(extraction, transcript)
    if isinstance(heard, Recording) and heard.sound:
        heard.sound.file.close()
    return rows


def _notes(*notes: str) -> str:
    return "; ".join(filter(None, notes))


# torch and transformers take seconds to import, so each function below imports only what its feature needs.


def _audio(extraction: Extraction, feature: str, recording: Recording) -> Row:
    sound, note = recording.sound, _notes(recording.damage, recording.sound_note)
    row = Row(recording.sound_seconds, recording.no_sound, note=note)
    if sound is None:
        return row
    row.sound_hash = recording.sound_hash
    if feature == "waveform":
        row.values = (sound.read(0, sound.samples) * FULL_SCALE).astype(np.int16)[:, None]
    elif feature == "audio_states":
        from thinslice.features.frozen import audio_states

        row.values, row.summary = audio_states(extraction.sources["audio"], sound)
    else:
        from thinslice.features.spectra import log_mel, mfcc

        row.values = mfcc(sound) if feature == "mfcc" else log_mel(sound)
    return row


def _face(extraction: Extraction, feature: str, recording: Recording) -> Row:
    note = _notes(recording.damage, recording.picture_note, SECOND_FACE if recording.second_face else "")
    row = Row(recording.video_seconds, recording.no_face, note=note)
    if row.problem:
        return row
    row.images = recording.crops[VIEWS[feature][0]]
    if feature == "face_states":
        from thinslice.features.frozen import face_states

        row.values, row.summary = face_states(extraction.sources["face"], recording.crops, recording.video_seconds)
        row.images = evenly(row.images, THUMBNAILS)
    return row


def _transcript(extraction: Extraction, clip: Clip, recording: Recording) -> Row:
    if clip.transcript:
        return Row(recording.sound_seconds, text=clip.transcript, language=clip.language)
    if recording.sound is None:
        return Row(recording.sound_seconds, recording.no_sound)
    from thinslice.features.frozen import transcribe

    text, language = transcribe(extraction.sources["speech"], recording.sound, clip.language)
    return Row(recording.sound_seconds, "" if text else NO_SPEECH, note=recording.damage, text=text, language=language)


def _text_states(extraction: Extraction, transcript: Row) -> Row:
    row = dataclasses.replace(transcript, text="")
    if not row.problem:
        from thinslice.features.frozen import text_states

        row.values, row.summary = text_states(extraction.sources["text"], transcript.text, transcript.seconds)
    return row
