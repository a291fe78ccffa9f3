"""Face detectors. Each takes a BGR picture and returns its faces as (centre x, centre y, size), in its pixels."""

from collections.abc import Callable
from functools import cache

import cv2
import numpy as np

Face = tuple[float, float, float]
Detector = Callable[[np.ndarray, Face | None], list[Face]]  # the second argument is a hint: where a face just was

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


@cache
def load_detector(weights: bytes) -> Detector:
    return _yunet(weights) if weights else _cascade()


def _yunet(weights: bytes) -> Detector:
    try:
        network = cv2.FaceDetectorYN.create(
            "onnx", np.frombuffer(weights, np.uint8), np.empty(0, np.uint8), (64, 64), 0.7
        )
        network.detect(np.zeros((64, 64, 3), np.uint8))
    except cv2.error as error:
        raise ValueError(str(error)) from None

    def detect(picture: np.ndarray, near: Face | None) -> list[Face]:
        network.setInputSize(picture.shape[1::-1])
        found = network.detect(picture)[1]
        return [] if found is None else [(x + w / 2, y + h / 2, (w + h) / 2) for x, y, w, h in found[:, :4].tolist()]

    return detect


def _cascade() -> Detector:
    cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")

    def search(grey: np.ndarray, step: float, smallest: float, largest: float) -> list[Face]:
        boxes = cascade.detectMultiScale(grey, step, 3, 0, (int(smallest),) * 2, (int(largest),) * 2)
        # Sorted, because the order varies with OpenCV's threads; scaled to the size that YuNet gives the same face.
        return sorted((float(x + w / 2), float(y + h / 2), float(0.9 * w)) for x, y, w, h in boxes)

    def search_near(grey: np.ndarray, near: Face) -> list[Face]:
        """In fine steps, which a small window makes cheap, so that the box does not jump from picture to picture."""
        x, y, size = near
        left, top = max(0, int(x - 1.2 * size)), max(0, int(y - 1.2 * size))
        found = search(grey[top : int(y + 1.2 * size), left : int(x + 1.2 * size)], 1.05, 0.7 * size, 1.7 * size)
        return [(left + x, top + y, size) for x, y, size in found[:1]]

    def detect(picture: np.ndarray, near: Face | None) -> list[Face]:
        grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        if near and (found := search_near(grey, near)):
            return found
        return [(search_near(grey, face) or [face])[0] for face in search(grey, 1.12, 24, max(grey.shape))]

    return detect
