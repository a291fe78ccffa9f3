"""Every extractor, and the way from a recipe's names to the exact files and revisions at hand."""

import base64
from collections.abc import Sequence
from typing import Any

from thinslice import files
from thinslice.config.reading import nearest
from thinslice.config.recipe import MODALITIES, Features, Input, Recipe, input_key
from thinslice.config.schema import build, by_kind
from thinslice.errors import InputError
from thinslice.features.extractor import Extractor, FaceDetector, PersonFinder
from thinslice.models.sources import Source, download_errors, pin
from thinslice.progress import say

NAMES = (
    "audio.Mfcc",
    "audio.LogMel",
    "audio.Waveform",
    "audio_states.AudioStates",
    "face.Faces",
    "face.Still",
    "face.FaceStates",
    "text.Transcript",
    "text.TextStates",
)
EXTRACTORS: dict[str, type[Extractor]] = by_kind("thinslice.features", NAMES)
YUNET = ("opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx")


def _class_of(name: str, own: Input, recipe: Recipe) -> type[Extractor]:
    raw = {"audio": "waveform" if own.encoder else "logmel", "face": "faces", "text": "transcript"}
    kind = own.kind or (
        "mfcc" if recipe.architecture.model == "gram" else f"{name}_states" if own.frozen else raw[name]
    )
    fitting = [key for key, cls in EXTRACTORS.items() if name not in MODALITIES or cls.modality == name]
    if kind not in fitting:
        raise InputError(f"'{kind}' is no extractor for '{name}'. {nearest(kind, fitting)}")
    return EXTRACTORS[kind]


def _extractor(name: str, own: Input, cls: type[Extractor], filled: dict[str, Any]) -> Extractor:
    """`filled` has the fields that the recipe fills in, of which each extractor takes its own."""
    values = own.options | {key: value for key, value in filled.items() if key in cls.__dataclass_fields__}
    return build(cls, values, f"{input_key(name)}.", known=Input.__dataclass_fields__.keys() - {"options"})


def check_options(recipe: Recipe) -> None:
    """Refuse a wrong key or value of an extractor, without fetching any model."""
    blanks = {"encoder": Source("", ""), "speech": Source("", ""), "detector": FaceDetector()}
    for name, own in recipe.inputs.items():
        _extractor(name, own, _class_of(name, own, recipe), blanks)


def resolve(
    recipe: Recipe, modalities: Sequence[str], *, download: bool = True, pin_file: str = ""
) -> dict[str, Extractor]:
    """The extractor of each of a recipe's inputs.

    Args:
        recipe: The recipe.
        modalities: Those of its modalities that are needed.
        download: Fetch models that the cache lacks.
        pin_file: Where `face_model=auto` keeps its first choice, so that a hub outage never changes it.
    """
    check_options(recipe)
    extractors = {}
    for name, own in recipe.inputs.items():
        cls, filled = _class_of(name, own, recipe), dict[str, Any]()
        if cls.modality not in modalities:
            continue
        # An encoder that is fine-tuned is no field, but is fetched now so that no work comes before its refusal.
        if own.encoder and recipe.architecture.model == "joint":
            filled["encoder"] = pin(own.encoder, cls.modality, download=download)
        if "speech" in cls.__dataclass_fields__:
            filled["speech"] = pin(recipe.features.speech_model, "speech", download=download)
        if "detector" in cls.__dataclass_fields__:
            filled["detector"] = FaceDetector.of(_detector(recipe.features.face_model, download, pin_file))
        filled["person"] = None if cls.kind == "still" else _person_finder(recipe.features, download)
        extractors[name] = _extractor(name, own, cls, filled)
    return extractors


def fetch_models(recipe: Recipe, pin_file: str) -> list[Source]:
    """Every hub model that a `recipe` needs, fetched if it is not cached. `pin_file` is as for `resolve`."""
    needed = []
    for name, extractor in resolve(recipe, recipe.data.modalities, pin_file=pin_file).items():
        needed += [own for own in vars(extractor).values() if isinstance(own, Source)]
        needed += [extractor.person.segmenter] if extractor.person else []
        if (encoder := recipe.inputs[name].encoder) and recipe.architecture.model == "joint":
            needed.append(pin(encoder, extractor.modality))
    return needed


def _person_finder(features: Features, download: bool) -> PersonFinder | None:
    if not features.find_person:
        return None
    try:
        return PersonFinder(
            segmenter=pin(features.voice_model, "voices", download=download), keep_level=features.keep_level
        )
    except InputError as error:
        raise InputError(f"{error}\nIt finds the rated person. --set find_person=false does without it.") from None


def _detector(choice: str, download: bool, pin_file: str) -> bytes:
    if choice == "cascade":
        return b""
    if choice not in ("auto", "yunet"):
        return _detector_file(files.absolute(choice))
    if choice == "auto" and pin_file and files.exists(pin_file):
        pinned = files.read_json(pin_file)
        return base64.b64decode(pinned["yunet"])
    weights = _yunet(download)
    if choice == "yunet" and not weights:
        raise InputError(f"YuNet could not be fetched from {YUNET[0]}. Use --set face_model=FILE.onnx.")
    if choice == "auto" and download:
        if not weights:
            say(
                "YuNet could not be fetched, so this home finds faces with OpenCV's cascade. "
                "--set face_model=yunet tries again, and face_model=FILE.onnx uses a copy."
            )
        if pin_file:
            files.write_json(pin_file, {"format": 1, "yunet": base64.b64encode(weights).decode()})
    return weights


def _yunet(download: bool) -> bytes:
    """Its ONNX file, or nothing if that can be had from neither the cache nor the hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(*YUNET)
        path = cached if isinstance(cached, str) else hf_hub_download(*YUNET, local_files_only=not download)
    except download_errors():
        return b""
    return _detector_file(path)


def _detector_file(place: str) -> bytes:
    from thinslice.media.detectors import load_detector

    if not files.is_file(place):
        raise InputError(f"'face_model' must be auto, yunet, cascade or an ONNX file, and there is no file {place}.")
    weights = files.read(place)
    try:
        load_detector(weights or b"empty")
    except ValueError:
        raise InputError(f"OpenCV cannot run {place} as YuNet. It needs an export with a fixed input size.") from None
    return weights
