"""Turn a recipe's names of models into the exact files and revisions at hand."""

import base64
from collections.abc import Sequence

from thinslice import files
from thinslice.config.recipe import Recipe
from thinslice.errors import InputError
from thinslice.features.spec import Extraction, input_feature
from thinslice.models.sources import download_errors, pin
from thinslice.progress import say

YUNET = ("opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx")


def resolve(recipe: Recipe, modalities: Sequence[str], *, download: bool = True, pin_file: str = "") -> Extraction:
    """What it takes to make a recipe's features.

    Args:
        recipe: The recipe.
        modalities: Those of its modalities that are needed.
        download: Fetch models that the cache lacks.
        pin_file: Where `face_model=auto` keeps its first choice, so that the hub's comings and goings never change it.
    """
    names = {modality: recipe.encoder(modality).encoder for modality in modalities if recipe.model == "joint"}
    names["speech"] = recipe.speech_model if "text" in modalities else ""
    return Extraction(
        inputs={modality: input_feature(recipe, modality) for modality in modalities},
        sources={role: pin(name, role, download=download) for role, name in names.items() if name},
        detector=_detector(recipe.face_model, download, pin_file) if "face" in modalities else b"",
    )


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
    from thinslice.features.detectors import load_detector

    if not files.is_file(place):
        raise InputError(f"'face_model' must be auto, yunet, cascade or an ONNX file, and there is no file {place}.")
    weights = files.read(place)
    try:
        load_detector(weights or b"empty")
    except ValueError:
        raise InputError(f"OpenCV cannot run {place} as YuNet. It needs an export with a fixed input size.") from None
    return weights
