"""Pretrained models by name and revision, from the hub or a folder. The hub is asked only for what is not cached."""

import json
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from thinslice import files
from thinslice.errors import InputError
from thinslice.progress import say

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

NEEDED = ["*.json", "model*.safetensors", "merges.txt", "vocab.txt", "*.model"]
FAMILIES = {
    "audio": ("whisper", "wav2vec2", "hubert", "wavlm"),
    "face": ("timm", "dinov2", "dinov2_with_registers", "vit"),
    "text": ("bert", "distilbert", "roberta", "xlm-roberta", "mpnet", "camembert", "electra"),
    "speech": ("whisper",),
}


@dataclass(frozen=True)
class Source:
    name: str  # a hub model, or the absolute path of a folder
    revision: str  # the hub's commit, or a hash of the folder's files


def pin(name: str, role: str, *, download: bool = True) -> Source:
    """Fix a name to the revision at hand, and check that the model suits its role."""
    place = files.absolute(name)
    if os.path.isdir(place):
        source = Source(place, _folder_hash(place))
    else:
        name, _, revision = name.partition("@")
        source = Source(name, Path(_snapshot(name, revision or None, download)).name)
    if family(source) not in FAMILIES[role]:
        raise InputError(f"{name} is a {family(source)} model. For {role}, use one of: {', '.join(FAMILIES[role])}.")
    return source


@cache
def folder(source: Source) -> str:
    if not os.path.isabs(source.name):
        return _snapshot(source.name, source.revision, download=True)
    if _folder_hash(source.name) != source.revision:
        raise InputError(f"The encoder in {source.name} has changed since this model was trained with it.")
    return source.name


def settings(source: Source, name: str = "config.json") -> dict[str, Any]:
    path = Path(folder(source), name)
    return json.loads(path.read_text()) if path.exists() else {}


def family(source: Source) -> str:
    config = settings(source)
    return "timm" if "pretrained_cfg" in config else config.get("model_type", "unknown")


def _has_weights(place: str) -> bool:
    return any(Path(place).glob("model*.safetensors")) and Path(place, "config.json").exists()


@cache
def _folder_hash(place: str) -> str:
    if not _has_weights(place):
        raise InputError(f"The encoder folder {place} must hold config.json and model.safetensors.")
    return files.digest([(Path(file).name, files.content_hash(file)) for file in files.listing(place)])


def _snapshot(name: str, revision: str | None, download: bool) -> str:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    def fetch(cached: bool) -> str:
        return str(snapshot_download(name, revision=revision, allow_patterns=NEEDED, local_files_only=cached))

    try:
        if _has_weights(place := fetch(cached=True)):
            return place
    except (OSError, ValueError):
        pass
    if not download:
        raise InputError(f"The model '{name}' is not in the cache.")
    say(f"Fetching {name} from the Hugging Face hub (once)...")
    disable_progress_bars()
    try:
        place = fetch(cached=False)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"'{name}' is no folder, is not cached, and could not be fetched from the hub: {cause}"
        ) from None
    if not _has_weights(place):
        raise InputError(f"{name} has no weights in safetensors, and other formats can run code.")
    return place
