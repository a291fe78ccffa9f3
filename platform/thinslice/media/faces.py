"""Track the faces of a video, and keep the crops of each."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np

from thinslice.media.crops import crop, jpeg, resized
from thinslice.media.detectors import Detector, Face
from thinslice.media.face_search import FaceSearch, Sighting
from thinslice.media.recording import Crop, FaceTrack, View

SAME_PERSON = 0.68  # the largest `Track.distance` that continues a track
OTHER_SCENE, OTHER_SCENE_PENALTY = 24, 0.13  # the median difference in Lab, and what it adds to a distance
KNOWN_SCENE = 6  # pictures; a briefer track has seen too little of its scene to tell another
NOVEL, GALLERY_SIZE = 0.3, 16  # an appearance joins a track's gallery if it lies so far from the others
MAX_TRACKS = 12
MOVED, STILL_SHARE = 1.5, 0.15  # grey levels between two pictures; a face that moves in a smaller share is a poster
SMALLEST_RIVAL = 0.25  # of the main face's size


class Appearance(NamedTuple):
    """Enough to tell apart the few people of one video."""

    histogram: np.ndarray  # the root of the colour histogram of hair and skin
    scene: np.ndarray  # the pane as 48 colours, since two people of similar colouring sit before different cameras

    @classmethod
    def of(cls, picture: np.ndarray, seen: Sighting, with_scene: bool) -> "Appearance":
        pane = seen.pane.of(picture)
        patch = cv2.cvtColor(crop(pane, seen.pane.local(seen.face), View(1.3, 0.0, 32)), cv2.COLOR_BGR2YCrCb)
        counts = cv2.calcHist([patch], [0, 1, 2], None, [8, 32, 32], [0, 256, 64, 192, 64, 192]).ravel()
        scene = np.zeros((48, 3), np.float32)
        if with_scene:
            scene[:] = cv2.cvtColor(resized(cv2.resize(pane, (64, 48)), 8, 6), cv2.COLOR_BGR2LAB).reshape(48, 3)
        return cls(np.sqrt(counts / max(counts.sum(), 1)), scene)

    def distance(self, gallery: list["Appearance"], penalty: float = OTHER_SCENE_PENALTY) -> float:
        """To the nearest of a `gallery`: the histograms' Hellinger distance, plus a `penalty` in another scene."""
        histograms, scenes = map(np.array, zip(*gallery, strict=True))
        other_scene = np.median(np.abs(scenes - self.scene).sum(2), axis=1) > OTHER_SCENE
        hellinger = np.sqrt(np.maximum(0.0, 1 - histograms @ self.histogram))
        return float((hellinger + penalty * other_scene).min())


def _grey_patch(picture: np.ndarray, face: Face) -> np.ndarray:
    patch = crop(picture, face, View(1.0, 0.0, 24)).mean(2)
    return patch - patch.mean()


@dataclass
class Track:
    face: Face
    gallery: list[Appearance]  # the latest and some earlier ones, since light and pose change and come back
    path: list[tuple[float, ...]] = field(default_factory=list)  # see `FaceTrack`
    weight: float = 0.0  # the sum of its sizes: the main face is large and long on screen
    patch: np.ndarray | None = None
    moved: int = 0  # pictures in which it differs from the one before
    crops: dict[View, list[Crop]] = field(default_factory=dict)
    strides: dict[View, int] = field(default_factory=dict)

    @property
    def seen(self) -> int:
        return len(self.path)

    @property
    def size(self) -> float:
        return self.weight / self.seen

    def distance(self, face: Face, appearance: Appearance) -> float:
        moved = math.dist(face[:2], self.face[:2]) / max(face[2], self.face[2])
        looks = appearance.distance(self.gallery, OTHER_SCENE_PENALTY * (self.seen >= KNOWN_SCENE))
        return looks + 0.12 * min(moved, 2) + 0.25 * abs(math.log(face[2] / self.face[2]))

    def add(self, picture: np.ndarray, time: float, seen: Sighting, looks: Appearance, views: tuple[View, ...]) -> None:
        for view in views:
            crops, stride = self.crops.setdefault(view, []), self.strides.setdefault(view, 1)
            if self.seen % stride == 0:
                crops.append(Crop(time, jpeg(crop(seen.pane.of(picture), seen.pane.local(seen.face), view))))
            if len(crops) > view.most:
                self.crops[view], self.strides[view] = crops[::2], 2 * stride
        if self.patch is not None:  # under the last box, so that the detector's jitter is no movement
            self.moved += np.abs(_grey_patch(picture, self.face) - self.patch).mean() > MOVED
        latest, *earlier = self.gallery
        earlier = self.gallery if not earlier or latest.distance(earlier) > NOVEL else earlier
        self.face, self.gallery = seen.face, [looks, *earlier[: GALLERY_SIZE - 1]]
        (x, y, size), (height, width) = seen.face, picture.shape[:2]
        self.path.append((time, x / width, y / height, size / width))
        self.patch, self.weight = _grey_patch(picture, seen.face), self.weight + size / max(height, width)


class FaceTracker:
    """With `by_pane`, black bars and other cameras stay out of the crops, and scenes help to tell people apart."""

    def __init__(self, detector: Detector, views: tuple[View, ...], by_pane: bool = False) -> None:
        self.search, self.views = FaceSearch(detector, by_pane), views
        self.tracks: list[Track] = []
        self.shape: tuple[int, ...] = ()

    def update(self, picture: np.ndarray, time: float) -> None:
        if picture.shape != self.shape:  # calls and browsers change the resolution with the bandwidth
            for track in self.tracks:
                (x, y, size), down, across = track.face, len(picture) / self.shape[0], picture.shape[1] / self.shape[1]
                track.face = x * across, y * down, size * math.sqrt(across * down)
            self.shape = picture.shape
            self.search.restart()
        found = self.search(picture)
        looks = [Appearance.of(picture, seen, self.search.by_pane) for seen in found]
        pairs = sorted(
            (track.distance(seen.face, looks[f]), t, f)
            for t, track in enumerate(self.tracks)
            for f, seen in enumerate(found)
        )
        matched: dict[int, int] = {}
        for distance, t, f in pairs:
            if distance < SAME_PERSON and f not in matched and t not in matched.values():
                matched[f] = t
        for f, seen in enumerate(found):
            if f not in matched:
                self.tracks.append(Track(seen.face, [looks[f]]))
            self.tracks[matched.get(f, -1)].add(picture, time, seen, looks[f], self.views)
        if len(self.tracks) > MAX_TRACKS:  # keep the tracks with the highest scores, and the newest
            older, newest = self.tracks[:-3], self.tracks[-3:]
            self.tracks = sorted(older, key=lambda track: -track.weight)[: MAX_TRACKS - 3] + newest

    def _lasting(self, track: Track) -> bool:
        """A face seen in a picture or two of many is a detector's mistake, or nobody that a rater judged."""
        return track.seen >= min(4, self.search.pictures / 4)

    def main(self) -> tuple[dict[View, list[Crop]], bool]:
        """The crops by view of the face that is largest for longest, and whether a second face keeps coming back."""
        tracks = sorted(self.tracks, key=lambda track: -track.weight)
        if not tracks or not self._lasting(main := tracks[0]):
            return {}, False
        rivals = (track for track in tracks[1:] if track.size >= 0.35 * main.size)
        return main.crops, any(track.seen >= max(3, 0.1 * main.seen) for track in rivals)

    def people(self) -> list[FaceTrack]:
        """The faces that may be people's, the largest for longest first. Beside one that moves, a still one is not."""
        tracks = sorted(filter(self._lasting, self.tracks), key=lambda track: -track.weight)
        moving = [track for track in tracks if track.moved > STILL_SHARE * track.seen]
        if sum(track.seen for track in moving) > 0.25 * max((track.seen for track in tracks), default=0):
            tracks = moving
        large = (track for track in tracks if track.size >= SMALLEST_RIVAL * tracks[0].size)
        return [FaceTrack(np.array(track.path), track.crops, self.shape[0] / self.shape[1]) for track in large]
