"""Track the faces of a video, and keep the crops of the main one."""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from thinslice.media.detectors import Detector, Face
from thinslice.media.recording import Crop, View

SEARCH_SIDE = 320  # finds as many faces as the full picture does, in a tenth of the time
FULL_SEARCH_EVERY = 3  # pictures; between them a detector may look only near the last face
SAME_PERSON = 0.68  # the largest `Track.distance` that continues a track
NOVEL, GALLERY_SIZE = 0.3, 16  # a histogram joins a track's gallery if it lies so far from the others
MAX_TRACKS = 12
SMALLEST_FACE = 1 / 30  # of the picture's longer side; anything less is a thumbnail or a poster


def crop(picture: np.ndarray, face: Face, view: View) -> np.ndarray:
    """The view's square, shrunk and shifted as far as it must be to lie inside the picture."""
    (x, y, size), (height, width) = face, picture.shape[:2]
    side = min(max(2, round(view.side * size)), height, width)
    left = min(max(round(x - side / 2), 0), width - side)
    top = min(max(round(y + view.below * side - side / 2), 0), height - side)
    return resized(picture[top : top + side, left : left + side], view.pixels, view.pixels)


def resized(picture: np.ndarray, width: int, height: int) -> np.ndarray:
    """Halving is a fast exact average; the rest of the way is too short for interpolation to alias."""
    while picture.shape[1] >= 2 * width and picture.shape[0] >= 2 * height:
        picture = cv2.resize(picture[: len(picture) // 2 * 2, : picture.shape[1] // 2 * 2], None, fx=0.5, fy=0.5)
    return cv2.resize(picture, (width, height))


def shrunk(picture: np.ndarray, side: int) -> np.ndarray:
    """With a longer side of at most `side` pixels."""
    scale = min(1.0, side / max(picture.shape))
    return resized(picture, max(32, round(picture.shape[1] * scale)), max(32, round(picture.shape[0] * scale)))


def jpeg(picture: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def _histogram(picture: np.ndarray, face: Face) -> np.ndarray:
    """The root of the colour histogram of hair and skin: enough to tell apart the few people of one video."""
    patch = cv2.cvtColor(crop(picture, face, View(1.3, 0.0, 32)), cv2.COLOR_BGR2YCrCb)
    counts = cv2.calcHist([patch], [0, 1, 2], None, [8, 32, 32], [0, 256, 64, 192, 64, 192]).ravel()
    return np.sqrt(counts / max(counts.sum(), 1))


def _hellinger(gallery: np.ndarray, histogram: np.ndarray) -> float:
    """The Hellinger distance to the nearest histogram of a gallery."""
    return math.sqrt(max(0.0, 1 - float((gallery @ histogram).max())))


@dataclass
class Track:
    face: Face
    gallery: np.ndarray  # the latest histogram and some earlier ones, since light and pose change and come back
    seen: int = 0
    weight: float = 0.0  # the sum of its sizes: the main face is large and long on screen
    crops: dict[View, list[Crop]] = field(default_factory=dict)
    strides: dict[View, int] = field(default_factory=dict)

    def distance(self, face: Face, histogram: np.ndarray) -> float:
        appearance = _hellinger(self.gallery, histogram)
        moved = math.dist(face[:2], self.face[:2]) / max(face[2], self.face[2])
        return appearance + 0.12 * min(moved, 2) + 0.25 * abs(math.log(face[2] / self.face[2]))

    def add(self, picture: np.ndarray, time: float, face: Face, histogram: np.ndarray, views: tuple[View, ...]) -> None:
        for view in views:
            crops, stride = self.crops.setdefault(view, []), self.strides.setdefault(view, 1)
            if self.seen % stride == 0:
                crops.append(Crop(time, jpeg(crop(picture, face, view))))
            if len(crops) > view.most:
                self.crops[view], self.strides[view] = crops[::2], 2 * stride
        earlier = (
            self.gallery
            if len(self.gallery) < 2 or _hellinger(self.gallery[1:], self.gallery[0]) > NOVEL
            else self.gallery[1:]
        )
        self.face, self.gallery = face, np.vstack([histogram, earlier[: GALLERY_SIZE - 1]])
        self.seen, self.weight = self.seen + 1, self.weight + face[2] / max(picture.shape)


class FaceTracker:
    def __init__(self, detector: Detector, views: tuple[View, ...]) -> None:
        self.detector, self.views = detector, views
        self.tracks: list[Track] = []
        self.pictures = 0
        self.side = SEARCH_SIDE
        self.near: Face | None = None
        self.shape: tuple[int, ...] = ()

    def update(self, picture: np.ndarray, time: float) -> None:
        if picture.shape != self.shape:  # calls and browsers change the resolution with the bandwidth
            for track in self.tracks:
                (x, y, size), down, across = track.face, len(picture) / self.shape[0], picture.shape[1] / self.shape[1]
                track.face = x * across, y * down, size * math.sqrt(across * down)
            self.shape, self.near = picture.shape, None
        faces = self._detect(picture)
        histogram = [_histogram(picture, face) for face in faces]
        pairs = sorted(
            (track.distance(face, histogram[f]), t, f)
            for t, track in enumerate(self.tracks)
            for f, face in enumerate(faces)
        )
        matched: dict[int, int] = {}
        for distance, t, f in pairs:
            if distance < SAME_PERSON and f not in matched and t not in matched.values():
                matched[f] = t
        for f, face in enumerate(faces):
            if f not in matched:
                self.tracks.append(Track(face, histogram[f][None]))
            self.tracks[matched.get(f, -1)].add(picture, time, face, histogram[f], self.views)
        if len(self.tracks) > MAX_TRACKS:  # keep the tracks with the highest scores, and the newest
            older, newest = self.tracks[:-3], self.tracks[-3:]
            self.tracks = sorted(older, key=lambda track: -track.weight)[: MAX_TRACKS - 3] + newest
        self.pictures += 1

    def _detect(self, picture: np.ndarray) -> list[Face]:
        def search(side: int, near: Face | None) -> list[Face]:
            small = shrunk(picture, side)
            found = [face for face in self.detector.detect(small, near) if face[2] >= SMALLEST_FACE * max(small.shape)]
            self.near = found[0] if len(found) == 1 else None
            across, down = picture.shape[1] / small.shape[1], picture.shape[0] / small.shape[0]
            return sorted(((x * across, y * down, size * across) for x, y, size in found), key=lambda face: -face[2])

        in_full = self.pictures % FULL_SEARCH_EVERY == 0
        faces = search(self.side, None if in_full else self.near)
        if not faces and in_full and self.side == SEARCH_SIDE < max(picture.shape):
            faces = search(2 * SEARCH_SIDE, None)  # a distant face
            if faces and faces[0][2] < max(picture.shape) / 12:
                self.side = 2 * SEARCH_SIDE
            else:
                self.near = None
        return faces[:MAX_TRACKS]

    def main(self) -> tuple[dict[View, list[Crop]], bool]:
        """The main face's crops by view, and whether a second face keeps coming back."""
        tracks = sorted(self.tracks, key=lambda track: -track.weight)
        # A face seen in a picture or two of many is a detector's mistake, or nobody that a rater judged.
        if not tracks or tracks[0].seen < min(4, self.pictures / 4):
            return {}, False
        main, size = tracks[0], tracks[0].weight / tracks[0].seen
        rivals = (track for track in tracks[1:] if track.weight / track.seen >= 0.35 * size)
        return main.crops, any(track.seen >= max(3, 0.1 * main.seen) for track in rivals)
