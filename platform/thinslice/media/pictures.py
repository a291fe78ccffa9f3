"""A decoded frame as a player shows it: tone-mapped, with square pixels, and turned as its display matrix says."""

from fractions import Fraction
from functools import lru_cache
from typing import Any

import av
import av.filter
import cv2
import numpy as np

HDR_TRANSFERS = (av.video.reformatter.ColorTrc.SMPTE2084, av.video.reformatter.ColorTrc.ARIB_STD_B67)  # PQ and HLG


def to_bgr(frame: Any, size: tuple[int, int], reformatter: Any) -> np.ndarray:
    """The frame in 8-bit BGR, at a `size` of (width, height). `reformatter` keeps the scaler between frames."""
    if frame.color_trc in HDR_TRANSFERS:
        graph = _tone_mapper(frame.width, frame.height, frame.format.name)
        graph.push(frame)
        frame = graph.pull()
    return reformatter.reformat(frame, *size, "bgr24", interpolation="AREA", threads=1).to_ndarray()


@lru_cache(2)  # its look-up table takes a second to build
def _tone_mapper(width: int, height: int, pixel_format: str) -> Any:
    """HDR to BT.709. The relative colorimetric intent maps reference white to white, so faces keep their lightness."""
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_buffer(width=width, height=height, format=av.VideoFormat(pixel_format), time_base=Fraction(1)),
        graph.add("scale", "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric:threads=1"),
        graph.add("format", "bgr24"),
        graph.add("buffersink"),
    ).configure()
    return graph


def displayed(picture: np.ndarray, frame: Any) -> np.ndarray:
    """Apply the frame's display matrix, which takes a pixel (x, y) to (a x + c y, b x + d y), to its picture."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return picture
    (a, b, _), (c, d, _), _ = np.frombuffer(matrix, np.int32).reshape(3, 3).tolist()
    if abs(b) > abs(a):
        picture, a, d = cv2.transpose(picture), c, b
    return np.ascontiguousarray(picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def turned(picture: np.ndarray, quarter_turns: int) -> np.ndarray:
    """Counter-clockwise."""
    return np.ascontiguousarray(np.rot90(picture, quarter_turns))
