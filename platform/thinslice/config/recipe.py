"""The recipe: every value that decides what a model is and how it is trained. `docs/recipes.md` explains each."""

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from thinslice.config.notation import parse_network
from thinslice.config.typed import as_changes, build, merge, read_config
from thinslice.errors import InputError

Modality = Literal["audio", "face", "text"]
MODALITIES: tuple[Modality, ...] = ("audio", "face", "text")

# These change where and how fast a run goes, not what it learns, so a run may resume under other values.
PLACEMENT = ("workers", "device", "memory_gb", "wait_minutes")


@dataclass(frozen=True)
class Encoder:
    encoder: str = ""  # a hub model or a folder; empty for the paper's own layers
    frozen: bool = False
    layers: int = 0  # transformer blocks on top
    start_from: str = ""  # a model that `thinslice pretrain` registered


@dataclass(frozen=True)
class Recipe:
    model: Literal["joint", "gram"] = "joint"
    modalities: tuple[Modality, ...] = MODALITIES
    heads: tuple[str, ...] = ()  # empty for all that the corpus has

    network: str = "C(128)+G+B+2D"
    dense: int = 512
    standardise: bool = False

    audio: Encoder = Encoder()
    face: Encoder = Encoder()
    text: Encoder = Encoder()
    fusion_layers: int = 2
    width: int = 256
    attention_heads: int = 4
    ridge: bool = False

    face_model: str = "auto"
    speech_model: str = "openai/whisper-base"

    epochs: int = 100
    patience: int = 0  # 0 never stops early
    batch_size: int = 16
    optimizer: Literal["adam", "radam"] = "adam"
    learning_rate: float = 1e-4
    l2: float = 0.0
    dropout: float = 0.1
    averaging: float = 0.0
    passage_seconds: float = 120.0
    refit: bool = False
    folds: int | Literal["auto"] = 0
    probe: bool = False
    max_rejected: float = 0.2
    seed: int = 0
    precision: Literal["auto", "bf16", "fp32"] = "auto"

    workers: int | Literal["auto"] = "auto"
    device: Literal["auto", "cpu", "gpu"] = "auto"
    memory_gb: float | Literal["auto"] = "auto"
    wait_minutes: float = 20.0

    def __post_init__(self) -> None:
        _check_ranges(self)
        _check_model(self)

    def encoder(self, modality: str) -> Encoder:
        return getattr(self, modality)

    def shape_unlike(self, other: "Recipe", modality: str) -> dict[str, Any]:
        """The values that `other` must take on to start from an encoder that this recipe pretrained."""

        def shape(recipe: Recipe) -> dict[str, Any]:
            own = recipe.encoder(modality)
            shared = {"width": recipe.width, "attention_heads": recipe.attention_heads}
            return shared | {f"{modality}.layers": own.layers, f"{modality}.encoder": own.encoder}

        return {key: value for key, value in shape(self).items() if value != shape(other)[key]}

    def values(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def anywhere(self) -> "Recipe":
        """For a finished model, which need not run where it was trained."""
        return dataclasses.replace(self, **{key: getattr(Recipe, key) for key in PLACEMENT})

    def changed(self, changes: Mapping[str, Any]) -> "Recipe":
        return build(Recipe, merge(self.values(), changes))


def _check_ranges(recipe: Recipe) -> None:
    lowest = {
        **dict.fromkeys(("dense", "width", "attention_heads", "batch_size", "workers", "passage_seconds"), 1),
        **dict.fromkeys(("epochs", "patience", "fusion_layers", "l2", "learning_rate"), 0),
        **dict.fromkeys(("folds", "seed", "memory_gb", "wait_minutes"), 0),
    }
    for key, low in lowest.items():
        value = getattr(recipe, key)
        if value != "auto" and not low <= value < math.inf:
            raise InputError(f"'{key}' must be a finite number of at least {low}, not {value}.")
    for key in ("dropout", "averaging"):
        if not 0 <= (value := getattr(recipe, key)) < 1:
            raise InputError(f"'{key}' is a share: it must be at least 0 and below 1, not {value}.")
    if not 0 <= recipe.max_rejected <= 1:
        raise InputError(f"'max_rejected' is a share: it must be from 0 to 1, not {recipe.max_rejected}.")
    if recipe.folds == 1:
        raise InputError("'folds' must be at least 2, or 0 for a single held-out split.")
    if recipe.epochs == 0 and not recipe.ridge:
        raise InputError("'epochs' must be at least 1 unless 'ridge' is true, or nothing would be learnt.")
    if recipe.workers != "auto" and recipe.workers > recipe.batch_size:
        raise InputError(f"{recipe.workers} workers cannot share a batch of {recipe.batch_size}. Raise 'batch_size'.")


def _check_model(recipe: Recipe) -> None:
    if not recipe.modalities or len(set(recipe.modalities)) < len(recipe.modalities):
        raise InputError("'modalities' must name at least one of audio, face and text, and each once.")
    if recipe.model == "gram":
        _, _, after = parse_network(recipe.network)
        if recipe.modalities != ("audio",) or recipe.ridge:
            raise InputError("The gram model hears audio alone, without 'ridge': set 'modalities' to audio.")
        if recipe.batch_size < 2 and any(layer.kind == "B" for layer in after):
            raise InputError("Batch norm needs a 'batch_size' of at least 2.")
        return
    if recipe.width % (2 * recipe.attention_heads):
        raise InputError(f"'width' ({recipe.width}) must be an even multiple of 'attention_heads'.")
    for modality in recipe.modalities:
        encoder = recipe.encoder(modality)
        if encoder.layers < 0:
            raise InputError(f"'{modality}.layers' cannot be negative.")
        if not encoder.encoder and (encoder.frozen or modality == "face"):
            raise InputError(f"'{modality}.encoder' must name a hub model or a folder.")
        if encoder.frozen and encoder.start_from:
            raise InputError(f"'{modality}.start_from' needs an encoder that is not frozen, as in paper-joint.")
    if recipe.ridge and not any(recipe.encoder(modality).frozen for modality in recipe.modalities):
        raise InputError("'ridge' needs a frozen encoder. Set 'ridge' to false to fine-tune all of them.")


def load_recipe(name: str = "joint", changes: Mapping[str, Any] | None = None) -> Recipe:
    """Load a shipped recipe or a file. Either changes the shipped recipe named by its `base` key, or `joint`."""
    return build(Recipe, merge(_recipe_values(name, ()), as_changes(changes)))


def _recipe_values(name: str, seen: tuple[str, ...]) -> dict[str, Any]:
    if name in seen:
        raise InputError(f"The recipe '{name}' has itself as its base.")
    values = read_config(name, "recipe")
    base = values.pop("base", "joint")
    return merge(_recipe_values(str(base), (*seen, name)) if base else {}, values)
