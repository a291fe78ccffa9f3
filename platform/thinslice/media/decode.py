"""One streaming pass over a file, with PyAV. Run it through `decoder`, which survives a crash or a hang."""

import dataclasses
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import av
import cv2
import numpy as np

from thinslice.corpus.clips import MAX_SECONDS
from thinslice.errors import Unreadable
from thinslice.media.audio_track import SILENCE, AudioTrack
from thinslice.media.crops import jpeg, resized
from thinslice.media.damage import damage
from thinslice.media.detectors import load_detector
from thinslice.media.diarization import diarize
from thinslice.media.faces import FaceTracker
from thinslice.media.recording import RATE, SHORTEST, Crop, Recording, Request, Sound
from thinslice.media.video_track import VideoTrack
from thinslice.notes import Code

MAX_PIXELS = 8192 * 4608
MAX_ERRORS = 1000
NOISE_FLOOR = 10 ** (-45 / 20)
# Containers that hold their own media. Playlists and scripts, which name other files, are not among them.
FORMATS = "mov,matroska,avi,mpeg,mpegts,asf,flv,mxf,dv,ogg,wav,w64,flac,mp3,aac,aiff,caf,amr,au"
OPTIONS = {"format_whitelist": FORMATS, "protocol_whitelist": "none", "max_pixels": str(MAX_PIXELS)}
TOO_LONG = f"it is longer than the limit of {MAX_SECONDS // 3600} hours"


def decode(request: Request, sound: IO[bytes], heartbeat: Callable[[], object]) -> Recording:
    """Write the samples to `sound`, and call `heartbeat` at each packet."""
    if not os.path.getsize(request.path) and os.path.isfile(request.path):
        raise Unreadable("the file is empty")
    if request.still:
        return _still(request)
    with _opened(request.path) as container:
        if request.paths:
            return _follow_mouths(container, request, heartbeat)
        recording = _read(container, request, sound, heartbeat)
    if request.segmenter and request.sound and not recording.audio.problem:
        recording.pieces = diarize(Sound(sound, recording.cuts), request.segmenter, heartbeat)
    return recording


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    with open(path, "rb") as file:
        try:
            container = av.open(_Nameless(file), options=OPTIONS)
        except av.FFmpegError:
            raise Unreadable("it is no audio or video file, or its header is missing or damaged") from None
        with container:
            yield container


class _Nameless:
    """A file without its name, so that content alone decides the format and no name is taken for an address."""

    def __init__(self, file: IO[bytes]) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError):
            return -1  # a damaged index points anywhere


def _read(container: Any, request: Request, sound: IO[bytes], heartbeat: Callable[[], object]) -> Recording:
    declared = (container.duration or 0) / av.time_base
    start, end = request.span
    if min(declared, end) - start > MAX_SECONDS:
        raise Unreadable(TOO_LONG)
    tracks: dict[int, AudioTrack | VideoTrack] = {}
    recording, audio, video = Recording(), None, None
    if request.sound and (stream := _audio_stream(container, request.audio)):
        if (louder := _louder_stream(container, stream, request, heartbeat)) is not stream:
            number = _audio_streams(container).index(stream := louder) + 1
            recording.audio.notes.append(Code.OTHER_TRACK(number=number))
        tracks[stream.index] = audio = AudioTrack(request, sound)
    if request.pictures and (stream := _video_stream(container)):
        tracks[stream.index] = video = VideoTrack(request, stream)
    errors, reached = _demux(container, tracks, request, heartbeat) if tracks else (0, declared)
    _take_sound(recording, audio)
    _take_faces(recording, _upright(video, heartbeat) if video else None)
    if not tracks:
        return recording
    if not (recording.audio.seconds or recording.video.seconds):
        late = f"its passage starts at {start:g} s, after the recording's end at {declared or reached:.1f} s"
        raise Unreadable(late if start >= (declared or reached) > 0 else "none of it can be decoded")
    for stream in (recording.audio, recording.video):
        stream.notes[:0] = damage(container, request, reached, errors)
    return recording


def _follow_mouths(container: Any, request: Request, heartbeat: Callable[[], object]) -> Recording:
    video = VideoTrack(request, _video_stream(container))
    _demux(container, {video.stream.index: video}, request, heartbeat)
    return Recording(mouths=[np.array(own) for own in video.mouths.openings])


def _take_sound(recording: Recording, audio: AudioTrack | None) -> None:
    if not audio:
        recording.audio.problem = Code.NO_AUDIO_TRACK()
        return
    audio.finish()
    recording.audio.seconds = audio.written / RATE
    recording.cuts, recording.sound_hash = tuple(audio.cuts), audio.hasher.hexdigest()[:24]
    if recording.audio.seconds < SHORTEST:
        recording.audio.problem = Code.SHORT_AUDIO()
    elif audio.loudest < SILENCE:
        recording.audio.problem = Code.SILENT()


def _take_faces(recording: Recording, video: VideoTrack | None) -> None:
    if video:
        recording.video.seconds, recording.quarter_turns = video.seconds, video.request.quarter_turns
        if turns := recording.quarter_turns:
            recording.video.notes.append(Code.TURNED(lying="upside down" if turns == 2 else "sideways"))
        if video.request.every_face:
            recording.faces = video.faces.people()
        else:
            recording.crops, has_second_face = video.faces.main()
            recording.video.notes += [Code.SECOND_FACE()] * has_second_face
    if not (recording.crops or recording.faces):
        recording.video.problem = Code.NO_FACE() if video else Code.NO_VIDEO_TRACK()


def _upright(video: VideoTrack, heartbeat: Callable[[], object]) -> VideoTrack:
    """The track, decoded again with its pictures turned if its faces are not upright."""
    if not (turns := video.orientation.quarter_turns()):
        return video
    request = dataclasses.replace(video.request, quarter_turns=turns)
    with _opened(request.path) as container:
        video = VideoTrack(request, _video_stream(container))
        _demux(container, {video.stream.index: video}, request, heartbeat)
    return video


def _audio_streams(container: Any) -> list[Any]:
    return [stream for stream in container.streams.audio if stream.cctx]


def _audio_stream(container: Any, choice: str) -> Any:
    streams = _audio_streams(container)
    if choice.startswith("track "):
        if int(choice.split()[1]) > len(streams):
            raise Unreadable(f"it has no audio {choice}: there are {len(streams)}")
        return streams[int(choice.split()[1]) - 1]
    return max(streams, key=lambda stream: bool(stream.disposition & av.stream.Disposition.default), default=None)


def _louder_stream(container: Any, default: Any, request: Request, heartbeat: Callable[[], object]) -> Any:
    """The default stream, unless it holds only a noise floor and another holds more, as screen recorders leave them."""
    streams = _audio_streams(container)
    if len(streams) < 2 or request.audio.startswith("track "):
        return default
    mixed = dataclasses.replace(request, audio="")
    with _opened(request.path) as second, open(os.devnull, "wb") as discarded:
        tracks = {stream.index: AudioTrack(mixed, discarded) for stream in streams}
        _demux(second, tracks, mixed, heartbeat)
        for track in tracks.values():
            track.finish()
    level = tracks[default.index].loudest
    louder = (stream for stream in streams if tracks[stream.index].loudest > max(10 * level, SILENCE))
    return next(louder, default) if level < NOISE_FLOOR else default


def _video_stream(container: Any) -> Any:
    cover_art = av.stream.Disposition.attached_pic
    stream = next((s for s in container.streams.video if s.cctx and not s.disposition & cover_art), None)
    if stream:
        if stream.cctx.width * stream.cctx.height > MAX_PIXELS:
            raise Unreadable(
                f"its picture of {stream.cctx.width}x{stream.cctx.height} is over the limit of {MAX_PIXELS:,} pixels"
            )
        stream.cctx.options = {"max_pixels": str(MAX_PIXELS)}
        stream.cctx.thread_count = 1  # files are decoded side by side instead
    return stream


def _demux(
    container: Any, tracks: Mapping[int, AudioTrack | VideoTrack], request: Request, heartbeat: Callable[[], object]
) -> tuple[int, float]:
    """Feed each track its frames. Return the number of errors, and the time that the file's packets reach."""
    origin = (container.start_time or 0) / av.time_base
    bases = {stream.index: float(stream.time_base or 0) for stream in container.streams}
    start, end = request.span
    if start > 5 and container.duration and container.format.name.startswith(("mov", "matroska", "wav")):
        container.seek(int((origin + start - 2) * av.time_base))
    errors, reached, waiting = 0, 0.0, set(tracks)
    for packet in _packets(container):
        heartbeat()
        if packet is None or errors > MAX_ERRORS:
            return errors + 1, reached
        index = packet.stream.index
        time = None if packet.pts is None else packet.pts * bases[index] - origin
        duration = (packet.duration or 0) * bases[index]
        reached = max(reached, (time or 0) + duration)
        if index not in waiting:
            continue
        track = tracks[index]
        if isinstance(track, VideoTrack):
            track.prepare(time, duration)
        try:
            errors += packet.is_corrupt and bool(packet.size) and container.format.name != "wav"
            for frame in packet.decode():
                track.add(frame, None if frame.pts is None else frame.pts * bases[index] - origin)
        except (av.FFmpegError, ValueError):
            errors += 1
        if (track.written / RATE if isinstance(track, AudioTrack) else track.pictures / track.fps) > MAX_SECONDS:
            raise Unreadable(TOO_LONG)
        if track.clock > end + 1:
            waiting.discard(index)
            if not waiting:
                break
    return errors, reached


def _packets(container: Any) -> Iterator[Any]:
    """Every packet, and None if the container breaks off."""
    try:
        yield from container.demux()
    except (av.FFmpegError, IndexError):
        yield None


def _still(request: Request) -> Recording:
    """A photograph's main face, or all of it where none is found, as in a set of ready-made crops."""
    picture = cv2.imdecode(np.fromfile(request.path, np.uint8), cv2.IMREAD_COLOR)
    if picture is None:
        raise Unreadable("it is no JPEG or PNG picture")
    tracker = FaceTracker(load_detector(request.detector), request.views)
    tracker.update(picture, 0.0)
    whole = {view: [Crop(0.0, jpeg(resized(picture, view.pixels, view.pixels)))] for view in request.views}
    return Recording(crops=tracker.main()[0] or whole)
