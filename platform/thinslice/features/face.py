"""Features of the main face: its crops, and a frozen encoder's states."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from thinslice.config.schema import Positive, Several, validated
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Extractor, FaceDetector, Row
from thinslice.media.recording import FPS, Crop, Recording, View, evenly
from thinslice.models.sources import Source

FACE = View(1.4, 0.0, 128)
VIEWS = {"head": View(1.4, 0.0, 112, 512), "body": View(2.8, 0.14, 168, 512)}
STATISTICS = ("class", "mean", "std")  # as `ImageEncoder` gives them
FEWEST_PICTURES, MOST_PICTURES = 15, 255  # between these, one a second
THUMBNAILS = 4


def _times(crops: list[Crop]) -> np.ndarray:
    return np.add.outer([crop.time for crop in crops], [0, 1 / FPS])


@validated
class Faces(Extractor):
    """Three crops a second, of 128 x 128 pixels."""

    kind: Literal["faces"] = "faces"
    detector: FaceDetector
    modality, cost = "face", 0.05

    @property
    def crops(self) -> tuple[View, ...]:
        return (FACE,)

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        row.images, row.times = [crop.jpeg for crop in recording.crops[FACE]], _times(recording.crops[FACE])


@validated
class Still(Faces):
    """The face in a photograph, or all of the photograph where none is found."""

    kind: Literal["still"] = "still"  # type: ignore[assignment]


@validated
class FaceStates(Extractor):
    """A frozen encoder over about one picture a second: a step for each, and its layers averaged over them."""

    kind: Literal["face_states"] = "face_states"
    encoder: Source
    detector: FaceDetector
    views: Annotated[Several[Literal["head", "body"]], Field(min_length=1)] = ("head", "body")
    """The crops around the face."""
    layers_read: Positive = 3
    """Of a transformer: so many, evenly spaced up to the last, since neighbouring layers say much the same."""
    pooling: Annotated[Several[Literal["class", "mean", "std"]], Field(min_length=1)] = ("class", "mean", "std")
    """What the summary keeps of a layer: its class token (or its maximum), and statistics over its patches."""
    max_steps: Positive = 128
    """A longer clip's steps are pooled more coarsely."""
    modality, cost, uses_encoder = "face", 0.12, True

    @property
    def crops(self) -> tuple[View, ...]:
        return tuple(VIEWS[name] for name in self.views)

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        import cv2
        import torch

        from thinslice.features import frozen

        most, steps, summaries = min(MOST_PICTURES, max(FEWEST_PICTURES, round(row.seconds) | 1)), [], []
        for view in self.crops:
            crops, parts = evenly(recording.crops[view], most), []
            encoder = frozen.image_encoder(self.encoder, view.pixels)
            for batch in frozen.batches(crops, on_cpu=8):
                pictures = np.stack(
                    [cv2.imdecode(np.frombuffer(one.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB) for one in batch]
                )
                parts.append(torch.stack(frozen.run(encoder, torch.from_numpy(pictures), self.layers_read), dim=1))
            states = torch.cat(parts).float()  # (pictures, layers, statistics, width)
            steps.append(frozen.across_layers(states[:, :, :2].flatten(1, 2)))
            summaries.append(states.mean(0)[:, list(map(STATISTICS.index, self.pooling))])
        frozen.fill(row, torch.cat(steps, dim=1), _times(crops), summaries, self.max_steps)
        row.images = [crop.jpeg for crop in evenly(recording.crops[self.crops[0]], THUMBNAILS)]
