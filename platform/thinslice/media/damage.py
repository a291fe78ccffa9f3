"""Whether a file that was decoded is whole."""

import math
import os
from typing import Any

import av

from thinslice.media.recording import Request
from thinslice.notes import Code, Note

OGG_LARGEST_PAGE, OGG_HEADER, OGG_END_OF_STREAM = 65_307, 27, 0x04  # RFC 3533
# Where the header gives the file's size. FFmpeg reports the duration of the bytes present instead.
SIZE_FIELDS = {"wav": slice(4, 8), "w64": slice(16, 24)}


def damage(container: Any, request: Request, reached: float, errors: int) -> list[Note]:
    """A note, or none. The packets `reached` so many seconds, with so many decoding `errors`."""
    end = request.span.end
    expected = min(_stated_seconds(container, request.path), end)
    if reached < 0.95 * expected - 0.3:
        return [Code.CUT_SHORT(used=reached, stated=expected)]
    if reached + 1 < end < math.inf:
        return [Code.PASSAGE_CUT_SHORT(used=reached, stated=end)]
    if container.format.name == "ogg" and end == math.inf and not _ogg_is_closed(request.path):
        return [Code.UNCLOSED(used=reached)]
    return [Code.DAMAGED()] if errors else []


def _stated_seconds(container: Any, path: str) -> float:
    seconds = (container.duration or 0) / av.time_base
    if container.format.name not in SIZE_FIELDS:
        return seconds
    with open(path, "rb") as file:
        size = int.from_bytes(file.read(24)[SIZE_FIELDS[container.format.name]], "little")
    streamed = not size or size >= 2**31 - 2**16  # written to a pipe, with no length known
    return seconds if streamed else seconds * size / os.path.getsize(path)


def _ogg_is_closed(path: str) -> bool:
    """Ogg states no length. A whole file ends in a complete page with the end-of-stream flag."""
    with open(path, "rb") as file:
        file.seek(max(0, os.path.getsize(path) - OGG_LARGEST_PAGE))
        tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < OGG_HEADER:
        return False
    segments = page[OGG_HEADER - 1]
    size = OGG_HEADER + segments + sum(page[OGG_HEADER : OGG_HEADER + segments])
    return bool(page[5] & OGG_END_OF_STREAM) and len(page) >= size
