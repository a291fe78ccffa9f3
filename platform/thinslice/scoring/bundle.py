"""A bundle: a folder with `model.json`, `weights.safetensors` and, for YuNet, `face_detector.onnx`."""

import dataclasses
import hashlib
from dataclasses import field
from typing import Any

from thinslice import __version__, files
from thinslice.analysis.calibration import Calibration
from thinslice.config.schema import build, dump, validated
from thinslice.errors import Damaged
from thinslice.features.extractor import FaceDetector
from thinslice.progress import duration
from thinslice.scoring.migration import from_format_1, from_format_2
from thinslice.scoring.spec import ModelSpec
from thinslice.store.home import check_format
from thinslice.store.tensors import read_tensors

FORMAT = 3
MANIFEST, WEIGHTS, DETECTOR = "model.json", "weights.safetensors", "face_detector.onnx"
PERCENTILES = tuple(range(5, 100, 5))
REMEDY = "Run the command that trained it again, or load it by its name, which takes the registry's copy."


@validated
class TrainingData:
    """What a model remembers of its corpus. It holds no face, transcript or name."""

    fingerprint: str
    clips: tuple[str, ...]  # ids, which are hashes of content
    files: tuple[str, ...]  # hashes of the files, and of their sound tracks
    people: int
    means: tuple[float, ...] = ()
    seconds: tuple[float, ...] = ()  # the shortest and the longest clip
    languages: tuple[str, ...] = ()
    generated: bool = False
    voiceless: bool = False  # many of its sounds held no voice, so it scores such sounds
    unfitted: tuple[str, ...] = ()  # the clips that only chose the epoch
    unfitted_people: int = 0
    raters: tuple[str, ...] | None = None  # hashes of their names, where those are known
    cues: dict[str, tuple[float, ...]] = field(default_factory=dict)  # each one's `PERCENTILES` among the clips

    @property
    def length_range(self) -> str:
        return " to ".join(dict.fromkeys(map(duration, self.seconds)))


@validated
class Manifest:
    thinslice: str = __version__  # the release that wrote it
    run: str  # its key
    spec: ModelSpec
    data: TrainingData
    calibrations: dict[str, Calibration] = field(default_factory=dict)  # by set of modalities
    metrics: dict[str, float] = field(default_factory=dict)
    history: tuple[dict[str, float], ...] = ()
    recipe: dict[str, Any] = field(default_factory=dict)  # a record for people and for MLflow; never read as a recipe
    weights_sha256: str = ""  # format 1 has none


def is_bundle(folder: str) -> bool:
    return files.exists(f"{folder}/{MANIFEST}")


def write_bundle(folder: str, manifest: Manifest, weights: bytes) -> None:
    """Store a model, unless it is stored and sound. The manifest comes last, and marks the bundle as whole."""
    if is_sound(folder):
        return
    files.write(f"{folder}/{WEIGHTS}", weights)
    if detector := manifest.spec.detector.weights:
        files.write(f"{folder}/{DETECTOR}", detector)
    manifest = dataclasses.replace(manifest, weights_sha256=hashlib.sha256(weights).hexdigest())
    files.write_json(f"{folder}/{MANIFEST}", {"format": FORMAT, **dump(manifest)})


def copy_bundle(folder: str, target: str) -> None:
    read_weights(folder)  # so that damage is never copied
    for name in (WEIGHTS, DETECTOR, MANIFEST):
        if files.exists(f"{folder}/{name}"):
            files.write(f"{target}/{name}", files.read(f"{folder}/{name}"))


def read_manifest(folder: str, *, with_detector: bool = False) -> Manifest:
    """Of a bundle of any released format. Scoring needs it `with_detector`, which is a file of its own."""
    values = files.read_json(f"{folder}/{MANIFEST}", REMEDY)
    if "format" not in values:
        raise Damaged(f"{folder}/{MANIFEST} is damaged. {REMEDY}")
    check_format(version := values.pop("format"), FORMAT, f"The model in {folder}")
    values = from_format_1(values) if version == 1 else values
    values = from_format_2(values) if version <= 2 else values
    for extractor in values["spec"]["extractors"].values() if with_detector else ():
        if detector := extractor.get("detector"):
            detector["weights"] = files.read(f"{folder}/{DETECTOR}") if files.exists(f"{folder}/{DETECTOR}") else b""
            if FaceDetector.of(detector["weights"]).name != detector["name"]:
                raise Damaged(f"The face detector {detector['name']} in {folder} is missing or changed. {REMEDY}")
    return build(Manifest, values)


def read_weights(folder: str) -> bytes:
    """The bytes of the safetensors file, checked against the manifest."""
    place, stated = f"{folder}/{WEIGHTS}", read_manifest(folder).weights_sha256
    content = read_tensors(place, REMEDY) if files.exists(place) else b""
    if not content or stated not in ("", hashlib.sha256(content).hexdigest()):
        raise Damaged(f"{place} is damaged, missing or another model's. {REMEDY}")
    return content


def is_sound(folder: str) -> bool:
    """Whether a bundle is there, and passes its checks."""
    try:
        return is_bundle(folder) and bool(read_weights(folder)) and bool(read_manifest(folder, with_detector=True))
    except Damaged:
        return False
