"""Cut, shrink and compress pictures."""

import cv2
import numpy as np

from thinslice.media.detectors import Face
from thinslice.media.recording import View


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
