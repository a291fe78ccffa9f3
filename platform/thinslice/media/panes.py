"""The panes of a picture: what is left of it without black bars, split where a call puts cameras side by side."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from thinslice.media.detectors import Face

BLACK = 12  # of 255
EDGE = 14  # the step in any colour that makes an edge
SEAM_SHARE = 0.6  # of its length, along which a seam has an edge
SAMPLES = 64  # pixels that are read of each line


class Pane(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def whole(cls, picture: np.ndarray) -> "Pane":
        return cls(0, 0, picture.shape[1], picture.shape[0])

    def of(self, picture: np.ndarray) -> np.ndarray:
        return picture[self.top : self.bottom, self.left : self.right]

    def local(self, face: Face) -> Face:
        return face[0] - self.left, face[1] - self.top, face[2]


class Seam(NamedTuple):
    axis: int  # 0 for a column, at x; 1 for a row, at y
    at: int


def _lines(picture: np.ndarray, pane: Pane, axis: int) -> np.ndarray:
    """Some pixels of each of the pane's columns or rows: (lines, pixels, colours)."""
    lines = pane.of(picture) if axis else pane.of(picture).swapaxes(0, 1)
    return lines[:, :: max(1, lines.shape[1] // SAMPLES)]


def _channel_max(lines: np.ndarray) -> np.ndarray:
    """The largest of each pixel's three channels. NumPy's `max` over so short an axis is far slower."""
    return np.maximum(np.maximum(lines[..., 0], lines[..., 1]), lines[..., 2])


def _bar(lit: np.ndarray) -> int:
    """The black lines at the start, from the share of each line that is `lit`. A dark scene has no such sharp edge."""
    width = int(np.argmax(lit > 0.2))  # a name or a logo lights less of a bar
    return width if lit[width : width + 4].max() > 0.3 and lit[:width].sum() < 0.3 + 0.02 * width else 0


def without_bars(picture: np.ndarray, pane: Pane) -> Pane:
    edges = list(pane)
    for axis in (1, 0, 1):  # rows again, since narrow content lights few of their pixels
        lit = (_channel_max(_lines(picture, Pane(*edges), axis)) > BLACK).mean(1)
        before, after = _bar(lit), _bar(lit[::-1])
        if len(lit) - before - after >= 32:
            edges[axis] += before
            edges[axis + 2] -= after
    return Pane(*edges)


def _edge_shares(picture: np.ndarray, pane: Pane, axis: int, first: int, last: int) -> np.ndarray:
    """For the boundary before each line from `first` to `last`, the share of its length that has an edge."""
    lines = _lines(picture, pane, axis)[first - pane[axis] - 1 : last - pane[axis]].astype(np.int16)
    return (_channel_max(np.abs(np.diff(lines, axis=0))) > EDGE).mean(1)


def seams_between(picture: np.ndarray, pane: Pane, faces: list[Face]) -> Iterator[Seam]:
    """Straight edges that cross the whole `pane` of a `picture` between two of its `faces`."""
    for axis in (0, 1):
        for one, other in pairwise(sorted(faces, key=lambda face: face[axis])):
            first, last = round(one[axis] + 0.6 * one[2]), round(other[axis] - 0.6 * other[2])
            if first < last and (shares := _edge_shares(picture, pane, axis, first, last)).max() > SEAM_SHARE:
                yield Seam(axis, first + int(shares.argmax()))


def split(picture: np.ndarray, pane: Pane, seams: Iterable[Seam]) -> list[Pane]:
    """The parts of a `pane` of the `picture`, along those of the `seams` that it shows, each without its bars."""
    pane = without_bars(picture, pane)
    for axis, at in seams:
        inside = pane[axis] + 32 <= at <= pane[axis + 2] - 32
        if inside and _edge_shares(picture, pane, axis, at, at + 1)[0] > 0.75 * SEAM_SHARE:
            sides = ("right", "left") if axis == 0 else ("bottom", "top")
            return [part for side in sides for part in split(picture, pane._replace(**{side: at}), seams)]
    return [pane]
