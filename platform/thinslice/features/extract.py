"""The one path from a file to its features: `decode_all`, which needs a CPU, then `encode`, which can use a GPU."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from thinslice.corpus.clips import Clip
from thinslice.errors import Transient, Unreadable
from thinslice.features.decoding import Decoded, Order, decode
from thinslice.features.extractor import Extractor, Row
from thinslice.features.voices import Voices
from thinslice.media.recording import Recording
from thinslice.notes import UNDECIDED, Code


def required_by(extractor: Extractor) -> list[Extractor]:
    """The features whose rows must be at hand before that of this `extractor` is made, in order."""
    voices = [Voices.found_by(extractor.person)] if extractor.person and not isinstance(extractor, Voices) else []
    return [*voices, *filter(None, [extractor.requires])]


def with_required(extractors: Iterable[Extractor]) -> list[Extractor]:
    """Each once, and after those that it requires."""
    return list(dict.fromkeys(one for own in extractors for one in (*required_by(own), own)))


def decode_all(orders: Sequence[Order]) -> Iterator[Decoded]:
    """Decode one clip ahead of the caller. The first starts at once, so it overlaps with loading the models."""
    pool = ThreadPoolExecutor(1)
    coming = [pool.submit(decode, order) for order in orders[:1]]

    def results() -> Iterator[Decoded]:
        with pool:
            for position in range(len(orders)):
                coming.extend(pool.submit(decode, order) for order in orders[position + 1 : position + 2])
                yield coming.pop(0).result()

    return results()


def encode(order: Order, decoded: Decoded) -> dict[Extractor, Row]:
    """The row of each of the order's extractors."""
    (audio, video), rows = decoded, dict(order.stored)
    for extractor in sorted(order.extractors, key=lambda own: -own.layers_needed):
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
    if isinstance(extractor, Voices):
        return Row()
    stream = recording.video if extractor.modality == "face" else recording.audio
    sound_hash = recording.sound_hash if extractor.modality == "audio" else ""
    row = Row(stream.seconds, stream.problem, list(stream.notes), sound_hash=sound_hash, speaks_at=recording.speaks_at)
    if extractor.modality == "text" and clip.transcript and not row.has(*UNDECIDED):
        row.problem = None
    return row
