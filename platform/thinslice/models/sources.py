"""Pretrained models by name and revision, from the hub or a folder. The hub is asked only for what is not cached."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from thinslice import files
from thinslice.errors import Damaged, InputError
from thinslice.progress import say

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

NEEDED = ["*.json", "model*.safetensors", "merges.txt", "vocab.txt", "*.model"]
FAMILIES = {
    "audio": ("whisper", "wav2vec2", "hubert", "wavlm"),
    "face": ("open_clip", "siglip", "timm", "dinov2", "dinov2_with_registers", "vit"),
    "text": ("bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "camembert", "electra"),
    "speech": ("whisper",),
    "voices": ("pyannote",),
}
SEGMENTER, OPEN_CLIP_CONFIG = "onnx/model.onnx", "open_clip_config.json"
# These are fetched for their own family alone, since other models have such files too.
OWN_WEIGHTS = {"pyannote": SEGMENTER, "open_clip": "open_clip_model.safetensors"}


@dataclass(frozen=True)
class Source:
    name: str  # a hub model, or the absolute path of a folder
    revision: str  # the hub's commit, or a hash of the folder's files


def pin(name: str, role: str, *, download: bool = True) -> Source:
    """Fix a model to the revision at hand, and check that it is whole and suits its role.

    Args:
        name: A hub model, `name@revision`, or a folder.
        role: A key of `FAMILIES`.
        download: Fetch what the cache lacks.
    """
    place = files.absolute(name)
    if os.path.isdir(place):
        source = Source(place, _folder_hash(place))
    else:
        name, _, revision = name.partition("@")
        source = Source(name, Path(_snapshot(name, revision or None, download)).name)
    if family(source) not in FAMILIES[role]:
        raise InputError(f"{name} is a {family(source)} model. For {role}, use one of: {', '.join(FAMILIES[role])}.")
    if role in ("speech", "text") and (lacking := _lacking(folder(source))):
        raise InputError(f"The encoder folder {source.name} lacks {lacking}.")
    return source


@cache
def folder(source: Source) -> str:
    if not os.path.isabs(source.name):
        return _snapshot(source.name, source.revision, download=True)
    if _folder_hash(source.name) != source.revision:
        raise InputError(f"The encoder in {source.name} has changed since this model was trained with it.")
    return source.name


@contextmanager
def loading(source: Source) -> Iterator[str]:
    """Yield the model's folder, and name it if a file in it turns out to be damaged."""
    with _reading(folder(source)) as place:
        yield place


@contextmanager
def _reading(place: str) -> Iterator[str]:
    try:
        yield place
    except (SafetensorError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise damaged(place, error) from None


def damaged(place: str, error: Exception) -> Damaged:
    cached = Path(place).parent.name == "snapshots"
    remedy = f"Delete {Path(place).parents[1]}, and it will be fetched again." if cached else "Copy it anew."
    return Damaged(f"A file of the model in {place} is damaged ({error}). {remedy}")


def settings(source: Source, name: str = "config.json") -> dict[str, Any]:
    return _settings(folder(source), name)


def _settings(place: str, name: str = "config.json") -> dict[str, Any]:
    with _reading(place):
        return json.loads(Path(place, name).read_bytes()) if Path(place, name).exists() else {}


def family(source: Source) -> str:
    return _family(folder(source))


def _family(place: str) -> str:
    config = _settings(place)
    if "pretrained_cfg" not in config:
        return config.get("model_type", "unknown")
    tower = _settings(place, OPEN_CLIP_CONFIG).get("model_cfg", {}).get("vision_cfg", {})
    is_clip = "width" in tower and not Path(place, "model.safetensors").exists()
    return "open_clip" if is_clip and config["architecture"].startswith("vit_") else "timm"


def weight_files(place: str) -> list[Path]:
    parts = _settings(place, "model.safetensors.index.json").get("weight_map", {"": "model.safetensors"}).values()
    parts = [OWN_WEIGHTS[_family(place)]] if _family(place) in OWN_WEIGHTS else parts
    return [Path(place, name) for name in sorted(set(parts))]


def _has_weights(place: str) -> bool:
    return all(file.exists() for file in (Path(place, "config.json"), *weight_files(place)))


def _lacking(place: str) -> str:
    """What else its family needs. Without a tokenizer's files, transformers silently makes an empty one."""
    own = _family(place)
    needs = {"generation_config.json": ["generation_config.json"]} if own == "whisper" else {}
    if own in (*FAMILIES["speech"], *FAMILIES["text"]):
        needs["a tokenizer"] = ["tokenizer.json", "vocab.txt", "merges.txt", "*.model"]
    elif own in FAMILIES["face"] and own not in ("timm", "open_clip"):
        needs["preprocessor_config.json"] = ["preprocessor_config.json"]
    return " and ".join(what for what, names in needs.items() if not any(any(Path(place).glob(n)) for n in names))


@cache
def _folder_hash(place: str) -> str:
    if not _has_weights(place):
        raise InputError(f"The encoder folder {place} must hold config.json and model.safetensors, or {SEGMENTER}.")
    own = files.listing(place, deep=_family(place) == "pyannote")
    return files.digest([(Path(file).name, files.content_hash(file)) for file in own])


def download_errors() -> tuple[type[Exception], ...]:
    """What huggingface_hub raises when the hub is away or a download breaks off."""
    import httpx2

    return OSError, ValueError, httpx2.HTTPError


def _snapshot(name: str, revision: str | None, download: bool) -> str:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    def fetch(cached: bool, needed: list[str] = NEEDED) -> str:
        return str(snapshot_download(name, revision=revision, allow_patterns=needed, local_files_only=cached))

    try:
        cached = fetch(cached=True)
    except (OSError, ValueError):
        cached = ""
    if cached and _has_weights(cached) and not _lacking(cached):
        return cached
    if not download:
        raise InputError(f"The model '{name}' is not in the cache.")
    say(f"Fetching {name} from the Hugging Face hub (once)...")
    disable_progress_bars()
    try:
        if weights := OWN_WEIGHTS.get(_family(place := fetch(cached=False))):
            place = fetch(cached=False, needed=[weights])
    except download_errors() as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"'{name}' is no folder, is not wholly cached, and could not be fetched from the hub: {cause}\n"
            "Check its name and the connection. For a machine without one, run `thinslice fetch` where there is one."
        ) from None
    if not _has_weights(place):
        raise InputError(f"{name} has no weights in safetensors here, and other formats can run code.")
    if lacking := _lacking(place):
        raise InputError(f"The cached copy of {name} lacks {lacking}, and the hub did not give it.")
    return place
