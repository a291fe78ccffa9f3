"""Features of the main face: its crops, and a frozen encoder's states."""

import math
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field

from thinslice.config.schema import Count, Positive, Several, validated
from thinslice.corpus.clips import Clip
from thinslice.features.extractor import Extractor, FaceDetector, Row
from thinslice.media.recording import FPS, Crop, Recording, View, evenly
from thinslice.models.sources import Source

if TYPE_CHECKING:
    from torch import Tensor

FACE = View(1.4, 0.0, 128)
VIEWS = {"head": View(1.4, 0.0, 112, 512), "body": View(2.8, 0.14, 168, 512)}
STATISTICS = ("class", "mean", "std")  # as `ImageEncoder` gives them
MOST_PICTURES = 255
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
    """A frozen encoder over some of the pictures: a step for each, and its layers averaged over them."""

    kind: Literal["face_states"] = "face_states"
    encoder: Source
    detector: FaceDetector
    views: Annotated[Several[Literal["head", "body"]], Field(min_length=1)] = ("body",)
    """The crops around the face."""
    pixels: Annotated[int, Field(ge=0, le=1024)] = 224
    """Of a crop's side; 0 for 112 of the head and 168 of the body."""
    seconds_a_picture: Positive = 2
    fewest_pictures: Positive = 9
    layers_read: Positive = 4
    """Of a transformer: so many, up to the last."""
    layer_stride: Count = 1
    """How far apart those lie; 0 spreads them evenly over all layers."""
    pooling: Several[Literal["class", "mean", "std"]] = ()
    """What the summary keeps of a layer. By default its class token or, without one, the mean of its patches."""
    max_steps: Positive = 128
    """A longer clip's steps are pooled more coarsely."""
    modality, cost, uses_encoder = "face", 0.12, True

    @property
    def crops(self) -> tuple[View, ...]:
        return tuple(VIEWS[name]._replace(pixels=self.pixels or VIEWS[name].pixels) for name in self.views)

    @property
    def layers_needed(self) -> float:
        return (self.layers_read - 1) * self.layer_stride + 1 if self.layer_stride else math.inf

    def extract(self, row: Row, clip: Clip, recording: Recording) -> None:
        import torch

        from thinslice.features import frozen

        steps, summaries = [], []
        for view in self.crops:
            states, encoder = self.states(row, recording, view), frozen.image_encoder(self.encoder, view.pixels)
            last, stride = states.shape[1] - 1, self.layer_stride or math.ceil(states.shape[1] / self.layers_read)
            states = states[:, sorted(range(last, -1, -stride)[: self.layers_read])]
            pooling = self.pooling or ("class" if encoder.has_class_token else "mean",)
            steps.append(frozen.across_layers(states[:, :, :2].flatten(1, 2)))
            summaries.append(states[:, :, list(map(STATISTICS.index, pooling))])
        times = _times(self.pictures(row, recording, view))
        frozen.fill(row, torch.cat(steps, dim=1), times, [own.mean(0) for own in summaries], self.max_steps)
        row.images = [crop.jpeg for crop in evenly(recording.crops[self.crops[0]], THUMBNAILS)]
        if recording.keeps_course:
            row.course = frozen.course(times.mean(1), summaries)

    def pictures(self, row: Row, recording: Recording, view: View) -> list[Crop]:
        count = max(self.fewest_pictures, round(row.seconds / self.seconds_a_picture) | 1)
        return evenly(recording.crops[view], min(MOST_PICTURES, count))

    def states(self, row: Row, recording: Recording, view: View) -> "Tensor":  # (pictures, layers, statistics, width)
        import torch

        from thinslice.features import frozen

        key = self.encoder, view, self.seconds_a_picture, self.fewest_pictures
        if key not in recording.encoded:
            encoder, parts = frozen.image_encoder(self.encoder, view.pixels), []
            for batch in frozen.batches(self.pictures(row, recording, view), on_cpu=8):
                pictures = torch.from_numpy(np.stack(list(map(decoded, batch))))
                parts.append(
                    torch.stack(
                        frozen.run(encoder, pictures, int(self.layers_needed) if self.layer_stride else 0), dim=1
                    )
                )
            recording.encoded[key] = torch.cat(parts).float()
        return recording.encoded[key]


def decoded(crop: Crop) -> np.ndarray:  # RGB
    import cv2

    return cv2.imdecode(np.frombuffer(crop.jpeg, np.uint8), cv2.IMREAD_COLOR_RGB)
