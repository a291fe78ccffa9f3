"""How fast each mouth opens, frame by frame: the optical flow of the chin and lower lip, less that of the nose."""

import cv2
import numpy as np

from thinslice.media.recording import SEEN_WITHIN

PATCH = 64  # pixels, for 1.3 face sizes
COLUMNS, CHIN, NOSE = slice(22, 42), slice(44, 56), slice(28, 41)


def _steadied(path: np.ndarray) -> np.ndarray:
    """A running median, then a running mean, of three boxes."""
    boxes = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(path[:, 1:], ((2, 2), (0, 0)), "edge"), 3, 0), 2)
    return (boxes[:-2] + boxes[1:-1] + boxes[2:]) / 3


def _patch(picture: np.ndarray, x: float, y: float, size: float) -> np.ndarray:
    step = 1.3 * size / (2 * PATCH)
    sampling = np.array([[step, 0, x - PATCH * step], [0, step, y + 0.1 * size - PATCH * step]])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    large = cv2.warpAffine(picture, sampling, (2 * PATCH, 2 * PATCH), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.cvtColor(cv2.resize(large, (PATCH, PATCH), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2GRAY)


class MouthTracker:
    """Follows the faces whose `paths` an earlier pass found."""

    def __init__(self, paths: tuple[np.ndarray, ...]) -> None:
        self.times, self.boxes = [path[:, 0] for path in paths], list(map(_steadied, paths))
        self.patches: list[np.ndarray | None] = [None] * len(paths)
        self.openings: list[list[tuple[float, float]]] = [[] for _ in paths]

    def update(self, picture: np.ndarray, time: float) -> None:
        height, width = picture.shape[:2]
        for face, (times, boxes) in enumerate(zip(self.times, self.boxes, strict=True)):
            before, self.patches[face] = self.patches[face], None
            if np.abs(times - time).min() > SEEN_WITHIN:
                continue
            x, y, size = (float(np.interp(time, times, own)) for own in boxes.T)
            self.patches[face] = patch = _patch(picture, x * width, y * height, size * width)
            if before is not None:
                down = cv2.calcOpticalFlowFarneback(before, patch, None, 0.5, 2, 7, 2, 5, 1.1, 0)[:, COLUMNS, 1]
                self.openings[face].append((time, float(down[CHIN].mean() - down[NOSE].mean())))
