"""Format 1's folders of shards. Its audio features are still right, so they keep their folders."""

from typing import Any

from thinslice import files
from thinslice.features.extractor import Extractor

VERSIONS = {"mfcc": 1, "logmel": 1, "waveform": 1, "audio_states": 2}
# What the frozen encoders' extractors did in formats 1 and 2, where today's defaults differ.
EARLIER_DEFAULTS: dict[str, dict[str, Any]] = {
    "audio_states": {"windows": "overlapping", "depth": 0, "states": "outputs", "std_every": 2, "quick": False},
    "transcript": {"quick": False},
    "text_states": {"quick": False},
    "face_states": {
        "views": ("head", "body"),
        "pixels": 0,
        "seconds_a_picture": 1,
        "fewest_pictures": 15,
        "layers_read": 3,
        "layer_stride": 0,
        "pooling": ("class", "mean", "std"),
    },
}


def format_1_settings(extractor: Extractor) -> dict[str, str | int] | None:
    """What format 1 keyed this feature by, or None if it could not make the same rows."""
    fixed = {name: value for name, value in vars(extractor).items() if name in ("kind", "encoder")}
    if extractor.kind not in VERSIONS or extractor.revision > 1:
        return None
    if extractor != type(extractor)(**fixed, **EARLIER_DEFAULTS.get(extractor.kind, {})):
        return None
    encoder = {"encoder": fixed["encoder"].revision} if "encoder" in fixed else {}
    return {"feature": extractor.kind, "version": VERSIONS[extractor.kind], **encoder}


def folder_of(extractor: Extractor, copies: bool = False) -> str:
    """The name of the folder of an `extractor`'s shards. Altered `copies` lie apart, since users read the shards."""
    if copies:
        return f"copies-{extractor.folder}"
    settings = format_1_settings(extractor)
    return f"{extractor.kind}-{files.digest(settings)[:12]}" if settings else extractor.folder
