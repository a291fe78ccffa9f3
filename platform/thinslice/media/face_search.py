"""Find the faces in each picture of a video."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from thinslice.media.crops import shrunk
from thinslice.media.detectors import Detector, Face
from thinslice.media.panes import Pane, Seam, seams_between, split

SEARCH_SIDE = 320  # finds as many faces as the full picture does, in a tenth of the time
FULL_SEARCH_EVERY = 3  # pictures; between them a detector may look only near the last face
CLOSER_SEARCH_EVERY = 30
WIDESCREEN = 16 / 9
SMALLEST_FACE = 1 / 30  # of the picture's longer side; anything less is a thumbnail or a poster
MOST_FACES, MOST_SEAMS = 12, 8


class Sighting(NamedTuple):
    face: Face
    pane: Pane


class _PaneSearch:
    """With `for_all`, it takes care to find the smaller faces beside a large one."""

    def __init__(self, for_all: bool) -> None:
        self.for_all, self.side = for_all, SEARCH_SIDE
        self.near: Face | None = None

    def __call__(self, detector: Detector, picture: np.ndarray, number: int) -> list[Face]:
        longer, in_full = max(picture.shape), number % FULL_SEARCH_EVERY == 0
        cameras = max(1.0, picture.shape[1] / len(picture) / WIDESCREEN) if self.for_all else 1.0  # side by side

        def search(side: int, near: Face | None) -> list[Face]:
            small = shrunk(picture, round(side * min(cameras, 3)))
            found = [face for face in detector.detect(small, near) if face[2] >= SMALLEST_FACE * max(small.shape)]
            self.near = found[0] if len(found) == 1 else None
            across, down = picture.shape[1] / small.shape[1], picture.shape[0] / small.shape[0]
            return sorted(((x * across, y * down, size * across) for x, y, size in found), key=lambda face: -face[2])

        faces = search(self.side, None if in_full else self.near)
        if not (in_full and self.side == SEARCH_SIDE < longer):
            return faces
        if not faces:
            faces = search(2 * SEARCH_SIDE, None)  # a distant face
            if faces and faces[0][2] < longer / 12:
                self.side = 2 * SEARCH_SIDE
            else:
                self.near = None
        elif self.for_all and cameras < 1.5 and number % CLOSER_SEARCH_EVERY == 0 and faces[0][2] < longer / 6:
            near, closer = self.near, search(2 * SEARCH_SIDE, None)  # as in a call's grid
            if sum(face[2] > 0.4 * faces[0][2] for face in closer) > len(faces):
                self.side = 2 * SEARCH_SIDE
                return closer
            self.near = near
        return faces


class FaceSearch:
    """With `by_pane`, each pane is searched as if it were the whole picture."""

    def __init__(self, detector: Detector, by_pane: bool) -> None:
        self.detector, self.by_pane = detector, by_pane
        self.seams: list[Seam] = []  # the newest first
        self.searches: dict[tuple[int, int], _PaneSearch] = defaultdict(lambda: _PaneSearch(by_pane))  # by pane
        self.pictures = 0

    def restart(self) -> None:
        """After a change of resolution."""
        for search in self.searches.values():
            search.near = None

    def __call__(self, picture: np.ndarray) -> list[Sighting]:
        panes = split(picture, Pane.whole(picture), self.seams) if self.by_pane else [Pane.whole(picture)]
        found = self._search(picture, panes)
        faces = {pane: [own.face for own in found if own.pane == pane] for pane in panes if self.by_pane}
        if seams := [seam for pane, own in faces.items() for seam in seams_between(picture, pane, own)]:
            self.seams = list(dict.fromkeys(seams + self.seams))[:MOST_SEAMS]
            found = self._search(picture, split(picture, Pane.whole(picture), self.seams))
        self.pictures += 1
        return found[:MOST_FACES]

    def _search(self, picture: np.ndarray, panes: list[Pane]) -> list[Sighting]:
        return [
            Sighting((x + pane.left, y + pane.top, size), pane)
            for number, pane in enumerate(panes)
            for x, y, size in self.searches[number, len(panes)](self.detector, pane.of(picture), self.pictures)
        ]
