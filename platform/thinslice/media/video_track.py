"""Decoded video frames to upright pictures by timestamp: three a second for faces, and all of them for mouths."""

import math
from typing import Any

import av
import numpy as np

from thinslice.errors import Unreadable
from thinslice.media.detectors import load_detector
from thinslice.media.faces import FaceTracker
from thinslice.media.mouths import MouthTracker
from thinslice.media.orientation import Orientation
from thinslice.media.pictures import displayed, to_bgr, turned
from thinslice.media.recording import FPS, Request

TOLERANCE = 0.004  # seconds; containers round timestamps to a millisecond or worse
LARGEST_SIDE = 1920
MOUTH_FPS = 32


class VideoTrack:
    def __init__(self, request: Request, stream: Any) -> None:
        self.request, self.stream = request, stream
        detector = load_detector(request.detector)
        self.faces, self.mouths = FaceTracker(detector, request.views, request.every_face), MouthTracker(request.paths)
        self.fps, self.pictures = MOUTH_FPS if request.paths else FPS, 0
        self.orientation = Orientation(detector)
        self.region: np.ndarray | None = None  # as shares of the picture
        self.reformatter = av.video.reformatter.VideoReformatter()
        self.tick = -1  # the last one that got a picture
        self.first: float | None = None
        self.clock = 0.0  # when the last frame ends
        # Where a picture will be shrunk anyway, H.264's deblocking filter is a fifth of the work for nothing.
        if stream.cctx.name == "h264" and min(stream.cctx.width, stream.cctx.height) >= 720:
            stream.cctx.options["skip_loop_filter"] = "all"

    def _tick(self, time: float) -> int:
        """The number of the picture that this time belongs to, counted over the segments alone."""
        time += TOLERANCE
        return math.floor(self._covered(-math.inf, time) * self.fps) if time >= self.request.span.start else -1

    def _covered(self, start: float, end: float) -> float:
        """How much of this stretch lies in the request's segments."""
        return sum(max(0.0, min(end, own.end) - max(start, own.start)) for own in self.request.segments)

    def prepare(self, time: float | None, duration: float) -> None:
        """Before a packet: let the decoder skip it if no other frame needs it and it is not the first of a tick."""
        wanted = time is None or not duration or self._tick(time) > self._tick(time - 1.05 * duration)
        self.stream.cctx.skip_frame = "DEFAULT" if wanted else "NONREF"
        if time is not None:
            self.clock = max(self.clock, time + duration)

    def add(self, frame: Any, time: float | None) -> None:
        if time is None:
            time, self.clock = self.clock, self.clock + 1 / float(self.stream.guessed_rate or 25)
        self.clock = max(self.clock, time)
        inside = any(start - TOLERANCE <= time < end for start, end in self.request.segments)
        if inside and self._tick(time) > self.tick:
            self.tick = self._tick(time)
            self.first = time if self.first is None else self.first
            (self.mouths if self.request.paths else self.faces).update(self._picture(frame), time)
            self.pictures += 1

    @property
    def seconds(self) -> float:
        return 0.0 if self.first is None else self._covered(self.first, self.clock)

    def _picture(self, frame: Any) -> np.ndarray:
        aspect = float(self.stream.sample_aspect_ratio or 1)
        width = frame.width * (aspect if 0.2 < aspect < 5 else 1)
        scale = min(1.0, LARGEST_SIDE / max(width, frame.height))
        size = max(1, round(width * scale)), max(1, round(frame.height * scale))
        picture = turned(displayed(to_bgr(frame, size, self.reformatter), frame), self.request.quarter_turns)
        self.orientation.add(picture)
        if not self.request.face_region:
            return picture
        sides = np.tile(picture.shape[1::-1], 2)
        if self.region is None:  # pixels are those of the first frame, since later ones may have another size
            self.region = np.array(self.request.face_region) * (
                1 if max(self.request.face_region) <= 1 else scale / sides
            )
        left, top, right, bottom = (self.region * sides).round().astype(int)
        if not picture[top:bottom, left:right].size:
            raise Unreadable("its face_region lies outside the picture")
        return picture[top:bottom, left:right]
