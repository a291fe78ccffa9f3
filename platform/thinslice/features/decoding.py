"""What an order of features asks of the decoder, and the way from its answers to the rated person."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from thinslice import files
from thinslice.corpus.clips import Clip, Segment
from thinslice.errors import Transient, Unreadable
from thinslice.features.extractor import Extractor, FaceDetector, PersonFinder, Row
from thinslice.features.face import Still
from thinslice.features.voices import Voices
from thinslice.media.decoder import Decoder
from thinslice.media.people import People
from thinslice.media.person import keep_rated_person
from thinslice.media.recording import Recording, Request
from thinslice.models import sources

Decoded = tuple[Recording | Unreadable, Recording | Unreadable]  # the sound's, and the pictures'
Ask = Callable[..., Recording]
NO_FINDER = "a model of release 0.1.0, or one with find_person=false, cannot tell people apart by their voices"


@dataclass(frozen=True)
class Order:
    """A clip, and the features to make of it."""

    clip: Clip
    extractors: Sequence[Extractor]  # each after those that it requires
    stored: dict[Extractor, Row] = field(default_factory=dict)  # required rows that need not be made
    detector: FaceDetector = field(default_factory=FaceDetector)

    @property
    def reading(self) -> list[Extractor]:
        """The extractors that read the recording itself."""
        return [own for own in self.extractors if not own.requires]

    @property
    def finder(self) -> PersonFinder | None:
        return next((own.person for own in reversed(self.reading)), None)


@cache
def decoder() -> Decoder:
    return Decoder()


def decode(order: Order) -> Decoded:
    """The recordings that an `order` needs, cut down to the rated person if its extractors ask for that."""
    clip, finder = order.clip, order.finder
    has_faces = any(own.crops for own in order.reading)
    with _asking(order) as ask:
        if not finder and order.reading and clip.speaks_at is not None:
            return (Unreadable(f"it has a speaks_at, but {NO_FINDER}"),) * 2
        if not finder:
            return _streams(clip, ask, any(own.modality != "face" for own in order.reading), has_faces)
        audio, video = _streams(clip, ask, True, has_faces or bool(clip.face_region))
        if transient := [own for own in (audio, video) if isinstance(own, Transient)]:  # each depends on the other
            return transient[0], transient[0]
        try:
            people = _people(order, (audio, video), ask)
            keep_rated_person(people, clip, finder.keep_level)
        except Unreadable as problem:
            return problem, problem
    return audio, video


def people_in(order: Order) -> list[Clip]:
    """A clip for each person in the clip of an `order`, unless it names one. Pictures count where nobody speaks."""
    clip, has_faces = order.clip, any(own.crops for own in order.reading)
    if clip.missing or clip.speaks_at is not None:
        return [clip]
    with _asking(order) as ask:
        people = _people(order, _streams(clip, ask, True, False), ask)
        if has_faces and not people.voices:
            people = _people(order, _streams(clip, ask, False, True), ask)
    return people.clips(clip)


@contextmanager
def _asking(order: Order) -> Iterator[Ask]:
    """Yields a function that decodes a file, with some changes to the order's request. Each file is fetched once."""
    clip, finder = order.clip, order.finder
    known = finder and Voices.found_by(finder) in order.stored
    request = Request(
        "",
        clip.segments,
        audio=clip.audio if clip.audio_file == clip.file else "",
        views=tuple(dict.fromkeys(view for own in order.reading for view in own.crops)),
        still=any(isinstance(own, Still) for own in order.reading),
        face_region=clip.face_region,
        detector=order.detector.weights,
        segmenter=f"{sources.folder(finder.segmenter)}/{sources.SEGMENTER}" if finder and not known else "",
        every_face=bool(finder),
    )
    with ExitStack() as stack:

        @cache
        def on_disk(place: str) -> str:
            try:
                return stack.enter_context(files.on_disk(place))
            except (FileNotFoundError, PermissionError) as error:
                raise Transient(f"the file cannot be opened ({error})") from None

        yield lambda place, **changes: decoder()(dataclasses.replace(request, path=on_disk(place), **changes))


def _streams(clip: Clip, ask: Ask, needs_sound: bool, needs_pictures: bool) -> Decoded:
    def attempt(place: str, sound: bool, pictures: bool) -> Recording | Unreadable:
        try:
            return ask(place, sound=sound, pictures=pictures) if sound or pictures else Recording()
        except Unreadable as problem:
            return problem

    if clip.audio_file == clip.file:
        both = attempt(clip.file, needs_sound, needs_pictures)
        if isinstance(both, Recording) or not (needs_sound and needs_pictures):
            return both, both
    # Sound and picture are stored under keys of their own, so a fault of one must not be stored for the other.
    return attempt(clip.audio_file, needs_sound, False), attempt(clip.file, False, needs_pictures)


def _people(order: Order, decoded: Decoded, ask: Ask) -> People:
    audio, video = (own if isinstance(own, Recording) else Recording() for own in decoded)
    if order.finder and (row := order.stored.get(Voices.found_by(order.finder))):
        audio.pieces = row.values
    elif audio.sound and audio.pieces is not None:
        audio.piece_times = audio.sound.times(*audio.pieces[:, :2].T)
    paths = tuple(face.path for face in video.faces)

    def follow(stretch: Segment) -> list[np.ndarray]:
        return ask(order.clip.file, segments=(stretch,), paths=paths, quarter_turns=video.quarter_turns).mouths

    return People(audio, video, follow)
