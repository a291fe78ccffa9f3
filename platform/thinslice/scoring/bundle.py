"""A bundle: a folder with `model.json`, `weights.safetensors` and, for YuNet, `face_detector.onnx`."""

import dataclasses
import hashlib
from dataclasses import dataclass, field
from typing import Any

from thinslice import files
from thinslice.config.typed import build
from thinslice.corpus.clips import Trait
from thinslice.errors import Damaged, InputError
from thinslice.evaluation.calibration import Calibration
from thinslice.features.spec import VERSIONS, Extraction
from thinslice.models.blueprint import Blueprint
from thinslice.models.sources import Source
from thinslice.progress import duration
from thinslice.store.home import check_format
from thinslice.store.tensors import read_tensors

FORMAT = 2
MANIFEST, WEIGHTS, DETECTOR = "model.json", "weights.safetensors", "face_detector.onnx"
REMEDY = "Run the command that trained it again, or load it by its name, which takes the registry's copy."


@dataclass(frozen=True)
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
    unfitted: tuple[str, ...] = ()  # the clips that only chose the epoch
    unfitted_people: int = 0
    raters: tuple[str, ...] | None = None  # hashes of their names, where those are known

    @property
    def lasting(self) -> str:
        return " to ".join(dict.fromkeys(map(duration, self.seconds)))


@dataclass(frozen=True)
class Manifest:
    run: str
    blueprint: Blueprint
    traits: tuple[Trait, ...]
    inputs: dict[str, str]
    sources: dict[str, Source]
    feature_versions: dict[str, int]
    detector: str
    data: TrainingData
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)
    history: tuple[dict[str, float], ...] = ()
    weights_sha256: str = ""  # format 1 has none


def describe(extraction: Extraction) -> dict[str, Any]:
    """The manifest's fields that say how a file becomes features."""
    return {
        "inputs": extraction.inputs,
        "sources": extraction.sources,
        "feature_versions": {feature: VERSIONS[feature] for feature in extraction.features},
        "detector": extraction.detector_name,
    }


def is_bundle(folder: str) -> bool:
    return files.exists(f"{folder}/{MANIFEST}")


def write_bundle(folder: str, manifest: Manifest, weights: bytes, detector: bytes) -> None:
    """Store a model, unless it is stored and sound. The manifest comes last, and marks the bundle as whole."""
    if is_sound(folder):
        return
    files.write(f"{folder}/{WEIGHTS}", weights)
    if detector:
        files.write(f"{folder}/{DETECTOR}", detector)
    manifest = dataclasses.replace(manifest, weights_sha256=hashlib.sha256(weights).hexdigest())
    files.write_json(f"{folder}/{MANIFEST}", {"format": FORMAT, **dataclasses.asdict(manifest)})


def copy_bundle(folder: str, target: str) -> None:
    read_weights(folder)  # so that damage is never copied
    for name in (WEIGHTS, DETECTOR, MANIFEST):
        if files.exists(f"{folder}/{name}"):
            files.write(f"{target}/{name}", files.read(f"{folder}/{name}"))


def read_manifest(folder: str) -> Manifest:
    """Of any released format: format 2 only adds fields, which have defaults."""
    values = files.read_json(f"{folder}/{MANIFEST}", REMEDY)
    if "format" not in values:
        raise Damaged(f"{folder}/{MANIFEST} is damaged. {REMEDY}")
    check_format(values.pop("format"), FORMAT, f"The model in {folder}")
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
        return is_bundle(folder) and bool(read_weights(folder)) and _detector(folder, read_manifest(folder)) is not None
    except Damaged:
        return False


def _detector(folder: str, manifest: Manifest) -> bytes:
    detector = files.read(f"{folder}/{DETECTOR}") if files.exists(f"{folder}/{DETECTOR}") else b""
    if Extraction({}, {}, detector).detector_name != manifest.detector:
        raise Damaged(f"The face detector {manifest.detector} of the model in {folder} is missing or changed. {REMEDY}")
    return detector


def read_extraction(folder: str, manifest: Manifest) -> Extraction:
    """The way from a file to this model's features, or an error: never another way."""
    if manifest.blueprint.pretraining:
        modality = manifest.blueprint.recipe.modalities[0]
        raise InputError(
            f"This is a pretrained encoder, which scores nothing. Train from it with --set {modality}.start_from=NAME."
        )
    extraction = Extraction(manifest.inputs, manifest.sources, _detector(folder, manifest))
    for feature, version in manifest.feature_versions.items():
        if version != VERSIONS.get(feature):
            raise InputError(f"This release cannot make version {version} of the feature '{feature}' for {folder}.")
    return extraction
