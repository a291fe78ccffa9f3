"""Turn a recipe's names of models into the exact files and revisions at hand."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from thinslice import files
from thinslice.config.recipe import Recipe
from thinslice.errors import InputError
from thinslice.features.spec import Extraction, input_feature
from thinslice.models.sources import pin
from thinslice.progress import say

YUNET = ("opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx")


def resolve(recipe: Recipe, modalities: Sequence[str], *, download: bool = True) -> Extraction:
    names = {modality: recipe.encoder(modality).encoder for modality in modalities if recipe.model == "joint"}
    names["speech"] = recipe.speech_model if "text" in modalities else ""
    return Extraction(
        inputs={modality: input_feature(recipe, modality) for modality in modalities},
        sources={role: pin(name, role, download=download) for role, name in names.items() if name},
        detector=_detector(recipe.face_model, download) if "face" in modalities else b"",
    )


@cache
def _detector(choice: str, download: bool) -> bytes:
    if choice == "cascade":
        return b""
    if choice not in ("auto", "yunet"):
        return _detector_file(files.absolute(choice))
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(*YUNET)
        return Path(
            cached if isinstance(cached, str) else hf_hub_download(*YUNET, local_files_only=not download)
        ).read_bytes()
    except OSError:
        if choice == "yunet":
            raise InputError(f"YuNet could not be fetched from {YUNET[0]}. Use --set face_model=FILE.onnx.") from None
        if download:
            say(
                "YuNet could not be fetched, so faces are found with OpenCV's cascade. "
                "--set face_model=FILE.onnx uses a copy."
            )
        return b""


def _detector_file(place: str) -> bytes:
    from thinslice.features.detectors import load_detector

    if not files.info(place).is_file:
        raise InputError(f"'face_model' must be auto, yunet, cascade or an ONNX file, and there is no file {place}.")
    weights = files.read(place)
    try:
        load_detector(weights or b"empty")
    except ValueError:
        raise InputError(f"OpenCV cannot run {place} as YuNet. It needs an export with a fixed input size.") from None
    return weights
