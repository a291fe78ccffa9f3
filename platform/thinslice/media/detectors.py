"""Face detectors: YuNet, and OpenCV's cascade."""

import math
from functools import cache
from typing import Protocol

import cv2
import numpy as np

Face = tuple[float, float, float]  # centre x, centre y and size, in pixels

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class Detector(Protocol):
    def detect(self, picture: np.ndarray, near: Face | None) -> list[Face]:
        """The faces in a BGR picture. `near` is a hint: where a face just was."""

    def confidence(self, picture: np.ndarray) -> float:
        """Of the clearest face: 0 without one, and 1 or more at a level that only upright faces reach."""

    def turn(self, picture: np.ndarray) -> float:
        """How far the middle face's nose lies from midway between its eyes, in eye distances; NaN if unknown."""


@cache
def load_detector(weights: bytes) -> Detector:
    """YuNet from the bytes of its ONNX file, or the cascade if there are none."""
    return _YuNet(weights) if weights else _Cascade()


class _YuNet:
    THRESHOLD, UPRIGHT = 0.7, 0.905  # scores

    def __init__(self, weights: bytes) -> None:
        try:
            self.network = cv2.FaceDetectorYN.create(
                "onnx", np.frombuffer(weights, np.uint8), np.empty(0, np.uint8), (64, 64), self.THRESHOLD
            )
            self._boxes(np.zeros((64, 64, 3), np.uint8))
        except cv2.error as error:
            raise ValueError(str(error)) from None

    def _boxes(self, picture: np.ndarray) -> list[list[float]]:  # x, y, width, height, five landmarks, score
        self.network.setInputSize(picture.shape[1::-1])
        found = self.network.detect(picture)[1]
        return [] if found is None else found.tolist()

    def detect(self, picture: np.ndarray, near: Face | None) -> list[Face]:
        return [(x + w / 2, y + h / 2, (w + h) / 2) for x, y, w, h, *_ in self._boxes(picture)]

    def confidence(self, picture: np.ndarray) -> float:
        score = max((box[-1] for box in self._boxes(picture)), default=self.THRESHOLD)
        return (score - self.THRESHOLD) / (self.UPRIGHT - self.THRESHOLD)

    def turn(self, picture: np.ndarray) -> float:
        if not (boxes := self._boxes(picture)):
            return math.nan
        box = min(boxes, key=lambda box: abs(box[0] + box[2] / 2 - picture.shape[1] / 2))
        right, left, nose = np.reshape(box[4:10], (3, 2))
        return float((nose - (left + right) / 2) @ (left - right) / max(np.square(left - right).sum(), 1))


class _Cascade:
    STEP, NEIGHBOURS, SMALLEST = 1.12, 3, 24
    UPRIGHT = 22  # neighbouring detections

    def __init__(self) -> None:
        self.cascade = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")

    def _search(self, grey: np.ndarray, step: float, smallest: float, largest: float) -> list[Face]:
        boxes = self.cascade.detectMultiScale(grey, step, self.NEIGHBOURS, 0, (int(smallest),) * 2, (int(largest),) * 2)
        # Sorted, because the order varies with OpenCV's threads; scaled to the size that YuNet gives the same face.
        return sorted((float(x + w / 2), float(y + h / 2), float(0.9 * w)) for x, y, w, h in boxes)

    def _search_near(self, grey: np.ndarray, near: Face) -> list[Face]:
        """In fine steps, which a small window makes cheap, so that the box does not jump from picture to picture."""
        x, y, size = near
        left, top = max(0, int(x - 1.2 * size)), max(0, int(y - 1.2 * size))
        found = self._search(grey[top : int(y + 1.2 * size), left : int(x + 1.2 * size)], 1.05, 0.7 * size, 1.7 * size)
        return [(left + x, top + y, size) for x, y, size in found[:1]]

    def detect(self, picture: np.ndarray, near: Face | None) -> list[Face]:
        grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        if near and (found := self._search_near(grey, near)):
            return found
        faces: list[Face] = []
        for rough in self._search(grey, self.STEP, self.SMALLEST, max(grey.shape)):
            face = (self._search_near(grey, rough) or [rough])[0]
            if all(math.dist(face[:2], other[:2]) > min(face[2], other[2]) / 2 for other in faces):  # not found twice
                faces.append(face)
        return faces

    def confidence(self, picture: np.ndarray) -> float:
        grey = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        counts = self.cascade.detectMultiScale2(grey, self.STEP, self.NEIGHBOURS, 0, (self.SMALLEST,) * 2)[1]
        return max(counts, default=0) / self.UPRIGHT

    def turn(self, picture: np.ndarray) -> float:
        return math.nan
