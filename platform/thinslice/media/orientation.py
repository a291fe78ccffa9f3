"""Which way up a video is, judged by its faces, for files whose display matrix is missing or wrong."""

import numpy as np

from thinslice.media.crops import shrunk
from thinslice.media.detectors import Detector
from thinslice.media.face_search import SEARCH_SIDE
from thinslice.media.pictures import turned

MOST_SAMPLES = 6
LEAST_CONFIDENCE, MARGIN = 0.55, 0.15  # what one turned picture must reach, and their mean lead over those as they are


class Orientation:
    """Keeps a few small pictures, evenly spread over a video."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.samples: list[np.ndarray] = []
        self.pictures, self.stride = 0, 1

    def add(self, picture: np.ndarray) -> None:
        if self.pictures % self.stride == 0:
            self.samples.append(shrunk(picture, SEARCH_SIDE))
        if len(self.samples) > MOST_SAMPLES:
            self.samples, self.stride = self.samples[::2], 2 * self.stride
        self.pictures += 1

    def quarter_turns(self) -> int:
        """The counter-clockwise quarter turns that put the faces upright; 0 unless the evidence is clear."""
        upright = []
        for sample in self.samples:
            upright.append(self.detector.confidence(sample))
            if upright[-1] >= 1:
                return 0
        if not upright:
            return 0
        others = np.array(
            [[self.detector.confidence(turned(one, turns)) for one in self.samples] for turns in (1, 2, 3)]
        )
        best = int(others.mean(1).argmax())
        clear = others[best].max() >= LEAST_CONFIDENCE and others[best].mean() >= np.mean(upright) + MARGIN
        return best + 1 if clear else 0
