"""The one path from a file to its features: `decode_all`, which needs a CPU, then `encode`, which can use a GPU."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache

from thinslice import files
from thinslice.corpus.clips import Clip
from thinslice.errors import Transient, Unreadable
from thinslice.features.extractor import Extractor, Row
from thinslice.features.face import Still
from thinslice.media.decoder import Decoder
from thinslice.media.recording import Recording, Request
from thinslice.notes import Code

Decoded = tuple[Recording | Unreadable, Recording | Unreadable]  # the sound's, and the pictures'


@dataclass(frozen=True)
class Order:
    """A clip, and the features to make of it."""

    clip: Clip
    extractors: Sequence[Extractor]  # each after the one that it requires
    stored: dict[Extractor, Row] = field(default_factory=dict)  # required rows that need not be made


def with_required(extractors: Iterable[Extractor]) -> list[Extractor]:
    """Each once, and after the one that it requires."""
    return list(dict.fromkeys(one for own in extractors for one in (own.requires, own) if one))


@cache
def decoder() -> Decoder:
    return Decoder()


def decode_all(orders: Sequence[Order]) -> Iterator[Decoded]:
    """Decode one clip ahead of the caller. The first starts at once, so it overlaps with loading the models."""
    pool = ThreadPoolExecutor(1)
    coming = [pool.submit(_decode, order) for order in orders[:1]]

    def results() -> Iterator[Decoded]:
        with pool:
            for position in range(len(orders)):
                coming.extend(pool.submit(_decode, order) for order in orders[position + 1 : position + 2])
                yield coming.pop(0).result()

    return results()


def _decode(order: Order) -> Decoded:
    clip, faces = order.clip, [own for own in order.extractors if own.crops]
    needs_sound = any(own.modality != "face" and not own.requires for own in order.extractors)
    request = Request(
        "",
        clip.segments,
        audio=clip.audio if clip.audio_file == clip.file else "",
        views=tuple(dict.fromkeys(view for own in faces for view in own.crops)),
        still=any(isinstance(own, Still) for own in faces),
        face_region=clip.face_region,
        detector=faces[0].detector.weights if faces else b"",  # type: ignore[attr-defined]
    )

    def ask(place: str, sound: bool, pictures: bool) -> Recording | Unreadable:
        if not sound and not pictures:
            return Recording()
        try:
            with files.on_disk(place) as path:
                return decoder()(dataclasses.replace(request, path=path, sound=sound, views=request.views * pictures))
        except Unreadable as problem:
            return problem

    if clip.audio_file == clip.file:
        both = ask(clip.file, needs_sound, bool(faces))
        if isinstance(both, Recording) or not (needs_sound and faces):
            return both, both
    # Sound and picture are stored under keys of their own, so a fault of one must not be stored for the other.
    return ask(clip.audio_file, needs_sound, False), ask(clip.file, False, bool(faces))


def encode(order: Order, decoded: Decoded) -> dict[Extractor, Row]:
    """The row of each of the order's extractors."""
    (audio, video), rows = decoded, dict(order.stored)
    for extractor in order.extractors:
        recording = video if extractor.modality == "face" else audio
        row = rows[extractor] = _blank_row(extractor, order.clip, recording, rows)
        if not row.problem:
            extractor.extract(row, order.clip, recording if isinstance(recording, Recording) else Recording())
    if isinstance(audio, Recording) and audio.sound:
        audio.sound.file.close()
    return {extractor: rows[extractor] for extractor in order.extractors}


def _blank_row(extractor: Extractor, clip: Clip, recording: Recording | Unreadable, rows: dict[Extractor, Row]) -> Row:
    if extractor.requires:
        return dataclasses.replace(rows[extractor.requires])
    if isinstance(recording, Transient):
        return Row(problem=Code.TRANSIENT(cause=str(recording)))
    if isinstance(recording, Unreadable):
        return Row(problem=Code.UNREADABLE(reason=str(recording)))
    stream = recording.video if extractor.modality == "face" else recording.audio
    needs_stream = not (extractor.modality == "text" and clip.transcript)
    sound_hash = recording.sound_hash if extractor.modality == "audio" else ""
    return Row(stream.seconds, stream.problem if needs_stream else None, list(stream.notes), sound_hash=sound_hash)
