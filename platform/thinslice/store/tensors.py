"""Safetensors files that carry their own checksum. Those of format 1 have none, and are checked for length alone."""

import json
import re
import zlib

from thinslice import files
from thinslice.errors import Damaged

METADATA = {"crc32": "00000000"}  # to be passed to safetensors' `save`, and filled in by `write_tensors`
FIELD = re.compile(rb'"crc32":"([0-9a-f]{8})"')


def write_tensors(place: str, content: bytes) -> None:
    """Store the `content` that safetensors' `save` made with `METADATA`."""
    files.write(place, FIELD.sub(b'"crc32":"%08x"' % zlib.crc32(content), content, 1))


def read_tensors(place: str, remedy: str = "Run the command again, which makes it anew.") -> bytes:
    """The file's bytes. `remedy` says what to do if it is damaged."""
    content = files.read(place)
    if not _is_whole(content):
        raise Damaged(f"{place} is damaged. {remedy}")
    return content


def is_damaged(place: str) -> bool:
    return files.exists(place) and not _is_whole(files.read(place))


def _is_whole(content: bytes) -> bool:
    start = 8 + int.from_bytes(content[:8], "little")
    try:
        header = json.loads(content[8:start])
        ends = [tensor["data_offsets"][1] for name, tensor in header.items() if name != "__metadata__"]
    except (ValueError, LookupError, TypeError, AttributeError):
        return False
    if not (stated := FIELD.search(content, 0, start)):
        return start + max(ends, default=0) == len(content)
    blank = content[: stated.start(1)] + b"00000000"
    return zlib.crc32(memoryview(content)[stated.end(1) :], zlib.crc32(blank)) == int(stated[1], 16)
