"""A bundle: a folder with `model.json`, `weights.safetensors` and, for YuNet, `face_detector.onnx`."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from thinslice import files
from thinslice.config.typed import build
from thinslice.corpus.clips import Trait
from thinslice.errors import InputError
from thinslice.evaluation.calibration import Calibration
from thinslice.features.spec import VERSIONS, Extraction
from thinslice.models.blueprint import Blueprint
from thinslice.models.sources import Source
from thinslice.progress import duration
from thinslice.store.home import check_format

FORMAT = 1
MANIFEST, WEIGHTS, DETECTOR = "model.json", "weights.safetensors", "face_detector.onnx"


@dataclass(frozen=True)
class TrainingData:
    """What a model remembers of its corpus. It holds no face, transcript or name."""

    fingerprint: str
    clips: tuple[str, ...]  # ids, which are hashes of content
    files: tuple[str, ...]  # hashes
    people: int
    means: tuple[float, ...] = ()
    seconds: tuple[float, ...] = ()  # the shortest and the longest clip
    languages: tuple[str, ...] = ()
    generated: bool = False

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
    """The manifest comes last, and marks the bundle as whole."""
    files.write(f"{folder}/{WEIGHTS}", weights)
    if detector:
        files.write(f"{folder}/{DETECTOR}", detector)
    files.write_json(f"{folder}/{MANIFEST}", {"format": FORMAT, **dataclasses.asdict(manifest)})


def copy_bundle(folder: str, target: str) -> None:
    for name in (WEIGHTS, DETECTOR, MANIFEST):
        if files.exists(f"{folder}/{name}"):
            files.write(f"{target}/{name}", files.read(f"{folder}/{name}"))


def read_manifest(folder: str) -> Manifest:
    values = files.read_json(f"{folder}/{MANIFEST}")
    check_format(values.pop("format", None), FORMAT, f"The model in {folder}")
    return build(Manifest, values)


def read_extraction(folder: str, manifest: Manifest) -> Extraction:
    """The way from a file to this model's features, or an error: never another way."""
    if manifest.blueprint.pretraining:
        modality = manifest.blueprint.recipe.modalities[0]
        raise InputError(
            f"This is a pretrained encoder, which scores nothing. Train from it with --set {modality}.start_from=NAME."
        )
    detector = files.read(f"{folder}/{DETECTOR}") if files.exists(f"{folder}/{DETECTOR}") else b""
    extraction = Extraction(manifest.inputs, manifest.sources, detector)
    if extraction.detector_name != manifest.detector:
        raise InputError(
            f"The model in {folder} was trained with the face detector {manifest.detector}, "
            "which is missing or changed."
        )
    for feature, version in manifest.feature_versions.items():
        if version != VERSIONS.get(feature):
            raise InputError(f"This release cannot make version {version} of the feature '{feature}' for {folder}.")
    return extraction
