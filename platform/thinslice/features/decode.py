"""One streaming pass over a file, with PyAV. Run it through `decoder`, which survives a crash or a hang."""

import math
import os
from collections.abc import Callable, Iterator
from typing import IO, Any

import av
import cv2

from thinslice.corpus.clips import MAX_SECONDS
from thinslice.errors import Unreadable
from thinslice.features.audio_track import SILENCE, AudioTrack
from thinslice.features.detectors import load_detector
from thinslice.features.faces import VIEWS, Follower, jpeg, resized
from thinslice.features.recording import RATE, SHORTEST, Recording, Request
from thinslice.features.video_track import VideoTrack

MAX_PIXELS = 8192 * 4608
MAX_ERRORS = 1000
# Containers that hold their own media. Playlists and scripts, which name other files, are not among them.
FORMATS = "mov,matroska,avi,mpeg,mpegts,asf,flv,mxf,dv,ogg,wav,w64,flac,mp3,aac,aiff,caf,amr,au"
OPTIONS = {"format_whitelist": FORMATS, "protocol_whitelist": "none", "max_pixels": str(MAX_PIXELS)}
TOO_LONG = f"it is longer than the limit of {MAX_SECONDS // 3600} hours"


def decode(request: Request, sound: IO[bytes], alive: Callable[[], object]) -> Recording:
    """Write the samples to `sound`, and call `alive` at each packet."""
    with open(request.path, "rb") as file:
        if not file.peek(1):
            raise Unreadable("the file is empty")
        if request.views == ("still",):
            return _still(request)
        try:
            container = av.open(_Nameless(file), options=OPTIONS, metadata_errors="ignore")
        except av.FFmpegError:
            raise Unreadable("it is no audio or video file, or its header is missing or damaged") from None
        with container:
            return _read(container, request, sound, alive)


class _Nameless:
    """A file without its name, so that content alone decides the format and no name is taken for an address."""

    def __init__(self, file: IO[bytes]) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError):
            return -1  # a damaged index points anywhere


def _read(container: Any, request: Request, sound: IO[bytes], alive: Callable[[], object]) -> Recording:
    declared = (container.duration or 0) / av.time_base
    if min(declared, request.end or math.inf) - request.start > MAX_SECONDS:
        raise Unreadable(TOO_LONG)
    tracks: dict[int, AudioTrack | VideoTrack] = {}
    audio = video = None
    if request.sound and (stream := _audio_stream(container, request.audio)):
        tracks[stream.index] = audio = AudioTrack(request, sound)
    if request.views and (stream := _video_stream(container)):
        tracks[stream.index] = video = VideoTrack(request, stream)
    errors, reached = _play(container, tracks, request, alive) if tracks else (0, declared)
    if audio:
        audio.finish()
    recording = Recording(
        sound_seconds=audio.written / RATE if audio else 0.0, video_seconds=video.seconds if video else 0.0
    )
    longest = max(recording.sound_seconds, recording.video_seconds)
    if tracks and not longest:
        late = f"its passage starts at {request.start:g} s, after the recording's end at {declared or reached:.1f} s"
        raise Unreadable(late if request.start >= (declared or reached) > 0 else "none of it can be decoded")
    if not audio:
        recording.no_sound = "no audio track"
    elif recording.sound_seconds < SHORTEST or audio.loudest < SILENCE:
        recording.no_sound = "the audio is silent" if recording.sound_seconds >= SHORTEST else "under a second of audio"
    if video:
        recording.crops, recording.second_face = video.follower.main()
    if not recording.crops:
        recording.no_face = "no face was found" if video else "no video track"
    expected = min(_promised_seconds(container, request.path) or declared, request.end or math.inf)
    if tracks and reached < 0.95 * expected - 0.3:
        recording.damage = f"the file is cut short: {reached:.1f} s of {expected:.1f} s were used"
    elif tracks and request.end and reached < request.end - 1:
        recording.damage = f"the passage is cut short: the recording ends at {reached:.1f} s, not at {request.end:g} s"
    elif errors:
        recording.damage = "the file is damaged or cut short; what could be decoded was used"
    return recording


def _promised_seconds(container: Any, path: str) -> float:
    """The length that a WAV file's header states. FFmpeg reports that of the bytes present instead."""
    if container.format.name != "wav":
        return 0.0
    with open(path, "rb") as file:
        stated = int.from_bytes(file.read(8)[4:], "little")
    streamed = stated >= 2**31 - 2**16  # written to a pipe, with no length known
    return 0.0 if streamed else (container.duration or 0) / av.time_base * stated / os.path.getsize(path)


def _audio_stream(container: Any, choice: str) -> Any:
    streams = [stream for stream in container.streams.audio if stream.codec_context]
    if choice.startswith("track "):
        if int(choice.split()[1]) > len(streams):
            raise Unreadable(f"it has no audio {choice}: there are {len(streams)}")
        return streams[int(choice.split()[1]) - 1]
    return max(streams, key=lambda stream: bool(stream.disposition & av.stream.Disposition.default), default=None)


def _video_stream(container: Any) -> Any:
    cover_art = av.stream.Disposition.attached_pic
    stream = next((s for s in container.streams.video if s.codec_context and not s.disposition & cover_art), None)
    if stream:
        if stream.width * stream.height > MAX_PIXELS:
            raise Unreadable(
                f"its picture of {stream.width}x{stream.height} is over the limit of {MAX_PIXELS:,} pixels"
            )
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        stream.codec_context.thread_count = 1  # files are decoded side by side instead
    return stream


def _play(
    container: Any, tracks: dict[int, AudioTrack | VideoTrack], request: Request, alive: Callable[[], object]
) -> tuple[int, float]:
    """Feed each track its frames. Return the number of errors, and the time that the file's packets reach."""
    origin = (container.start_time or 0) / av.time_base
    bases = {stream.index: float(stream.time_base or 0) for stream in container.streams}
    if request.start > 5 and container.duration and container.format.name.startswith(("mov", "matroska", "wav")):
        container.seek(int((origin + request.start - 2) * av.time_base))
    errors, reached, waiting = 0, 0.0, set(tracks)
    for packet in _packets(container):
        alive()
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
        if (track.written / RATE if isinstance(track, AudioTrack) else track.follower.pictures / 3) > MAX_SECONDS:
            raise Unreadable(TOO_LONG)
        if request.end is not None and track.clock > request.end + 1:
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
    picture = cv2.imread(request.path)
    if picture is None:
        raise Unreadable("it is no JPEG or PNG picture")
    follower, pixels = Follower(load_detector(request.detector), ["faces"]), VIEWS["faces"].pixels
    follower.see(picture)
    return Recording(crops={"still": follower.main()[0].get("faces") or [jpeg(resized(picture, pixels, pixels))]})
