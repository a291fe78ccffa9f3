"""The recipe: what the user asked for, in sections. A key may be written without its section, as `epochs`."""

import dataclasses
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from thinslice.config.notation import parse_network
from thinslice.config.reading import as_changes, merge, read_config
from thinslice.config.schema import Amount, Count, Positive, Several, Share, build, dump, validated
from thinslice.errors import InputError

Device = Literal["auto", "cpu", "gpu"]
Modality = Literal["audio", "face", "text"]
MODALITIES: tuple[Modality, ...] = ("audio", "face", "text")
WHOLE_CLIP = {"windows": "whole", "window_seconds": 30, "depth": 0, "states": "outputs", "std_every": 1}


@validated
class Input:
    """One thing that a model reads. Any other key is a field of its extractor, such as `window_seconds`."""

    encoder: str = ""
    """A hub model, `name@revision`, or a folder. Empty for the paper's own layers."""
    frozen: bool = False
    """Store the encoder's output once, instead of fine-tuning it."""
    kind: str = ""
    """The extractor. For `audio`, `face` and `text` it follows from the keys above."""
    layers: Count = 0
    """Transformer blocks on top."""
    start_from: str = ""
    """A model that `thinslice pretrain` registered."""
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_frozen(self) -> bool:
        """Whether its extractor runs the encoder, as one that is named by its `kind` may."""
        return self.frozen or self.kind.endswith("_states")

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        own = {key: value for key, value in values.items() if key in cls.__dataclass_fields__}
        return own | {"options": own.get("options", {}) | {key: values[key] for key in values.keys() - own}}


@validated
class Data:
    modalities: Several[Modality] = MODALITIES
    """One that fewer than 10 clips have is left out."""
    heads: Several[str] = ()
    """Any of big_five, hexaco, interview and other; empty for all that the corpus has."""
    folds: Count | Literal["auto"] = 0
    """Cross-validate first; 0 for one held-out split."""
    max_rejected: Annotated[float, Field(ge=0, le=1)] = 0.2
    """The share of rejected clips above which training stops."""


@validated
class Features:
    face_model: str = "auto"
    """auto, yunet, cascade, or YuNet's ONNX file."""
    speech_model: str = "openai/whisper-base"
    """The Whisper model that transcribes."""
    whole_clip: bool = True
    """Beside a frozen audio encoder's windows, let that model's encoder read each clip whole, with its length."""
    word_sample: Count = 96
    """The fewest clips that are transcribed to see whether the words add anything. 0 transcribes all, unasked."""
    find_person: bool = True
    """Read only the rated person's turns, and their face while they speak. Without it, all of a clip is read."""
    voice_model: str = "onnx-community/pyannote-segmentation-3.0"
    """The model that finds speech, and changes of speaker."""
    keep_level: bool = False
    """Leave the speech as loud as it was recorded, for calibrated recordings."""
    degraded_copies: Count = 48
    """Clips that are also read with noise, a narrow band or reverberation, which ridge regression learns to ignore."""
    probe: bool = False
    """Make the default recipe's features too, so that the report can show the probe."""


@validated
class Architecture:
    learner: str = "auto"
    """A learner's name. `auto` chooses by `ridge` and `epochs`."""
    ridge: bool = False
    """Start from ridge regression on the frozen encoders' summaries."""
    model: Literal["joint", "gram"] = "joint"
    """The network: the multimodal transformer, or the speaking-style network."""
    dropout: Share = 0.1
    """In either network."""
    width: Positive = 256
    """Of every block of `joint`. The inner width is four times this."""
    attention_heads: Positive = 4
    """Of every block of `joint`."""
    fusion_layers: Count = 2
    """Blocks over all the modalities together, in `joint`."""
    network: str = "C(128)+G+B+2D"
    """The layers of `gram`, in its paper's notation."""
    dense: Positive = 512
    """The width of its dense layers."""
    standardise: bool = False
    """Scale its targets to a standard deviation of 1."""


@validated
class Training:
    epochs: Count = 100
    """The most epochs."""
    patience: Count = 0
    """Epochs without a lower validation loss that end training; 0 never ends it early."""
    refit: bool = False
    """After choosing the epoch, train again on training plus validation."""
    batch_size: Positive = 16
    """Clips in a step, over all workers."""
    optimizer: Literal["adam", "radam"] = "adam"
    learning_rate: Amount = 1e-4
    l2: Amount = 0.0
    """The factor of the penalty ‖θ‖²/2 on each layer's weights."""
    averaging: Share = 0.0
    """The decay of an exponential moving average of the weights over the epochs; 0 turns it off."""
    passage_seconds: Annotated[Amount, Field(ge=1)] = 120.0
    """A longer clip is cut into equal passages: an epoch takes one, and a score is the mean of all."""
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    """`auto` is bf16 where the hardware has instructions for it."""
    seed: Count = 0


@validated
class Resources:
    """Where a run goes. None of it changes what is learnt, so a run may resume under other values."""

    executor: Literal["auto", "ray"] = "auto"
    """`auto` does small work in this process, where Ray would take longer to start."""
    workers: Positive | Literal["auto"] = "auto"
    """Training workers, or trials at once."""
    device: Device = "auto"
    """`auto` takes a GPU if torch can use it."""
    memory_gb: Amount | Literal["auto"] = "auto"
    """Features that a worker keeps in memory; the rest is streamed from the shards."""
    wait_minutes: Amount = 20.0
    """How long to wait for a cluster to grow, or to replace a node."""


@validated
class Recipe:
    audio: Input = field(default_factory=Input)
    face: Input = field(default_factory=Input)
    text: Input = field(default_factory=Input)
    extractors: dict[str, Input] = field(default_factory=dict)
    """Further inputs, by names of your choice. Each needs a `kind`."""
    data: Data
    features: Features
    architecture: Architecture
    training: Training
    resources: Resources

    def __post_init__(self) -> None:
        data, training, workers = self.data, self.training, self.resources.workers
        if not data.modalities or len(set(data.modalities)) < len(data.modalities):
            raise InputError("'modalities' must name at least one of audio, face and text, and each once.")
        if data.folds == 1:
            raise InputError("'folds' must be at least 2, or 0 for a single held-out split.")
        learner = self.architecture.learner
        if training.epochs == 0 and (learner == "neural" or (learner == "auto" and not self.architecture.ridge)):
            raise InputError("'epochs' must be at least 1 for a network without 'ridge', or nothing would be learnt.")
        if workers != "auto" and workers > training.batch_size:
            raise InputError(f"{workers} workers cannot share a batch of {training.batch_size}. Raise 'batch_size'.")
        _check_gram(self) if self.architecture.model == "gram" else _check_joint(self)

    @property
    def inputs(self) -> dict[str, Input]:
        inputs: dict[str, Input] = {modality: getattr(self, modality) for modality in self.data.modalities}
        if self.features.whole_clip and "audio" in inputs and self.audio.frozen and self.architecture.ridge:
            inputs["whole_clip"] = Input(encoder=self.features.speech_model, kind="audio_states", options=WHOLE_CLIP)
        return inputs | self.extractors

    def flat(self) -> dict[str, Any]:
        """Its values, without their sections."""
        values = dump(self)
        return {key: value for section in SECTIONS for key, value in values.pop(section).items()} | values

    def changed(self, changes: Mapping[str, Any]) -> "Recipe":
        return _build(merge(self.flat(), _unsectioned(changes)))


SECTIONS = {
    "data": Data,
    "features": Features,
    "architecture": Architecture,
    "training": Training,
    "resources": Resources,
}
FIELDS = {own.name: own for section in SECTIONS.values() for own in dataclasses.fields(section)}  # type: ignore[arg-type]


def _check_gram(recipe: Recipe) -> None:
    _, _, after = parse_network(recipe.architecture.network)
    if list(recipe.inputs) != ["audio"] or recipe.architecture.ridge:
        raise InputError("The gram model reads audio alone, without 'ridge': set 'modalities' to audio.")
    if recipe.training.batch_size < 2 and any(layer.kind == "B" for layer in after):
        raise InputError("Batch norm needs a 'batch_size' of at least 2.")


def _check_joint(recipe: Recipe) -> None:
    if recipe.architecture.width % (2 * recipe.architecture.attention_heads):
        raise InputError(f"'width' ({recipe.architecture.width}) must be an even multiple of 'attention_heads'.")
    for name, own in recipe.extractors.items():
        if name in MODALITIES or not own.kind or not name.isidentifier():
            raise InputError(f"'extractors.{name}' needs a `kind`, and a name of letters that is no modality's.")
    for name, own in recipe.inputs.items():
        if not own.encoder and (own.kind.endswith("_states") if own.kind else own.frozen or name == "face"):
            raise InputError(f"'{input_key(name)}.encoder' must name a hub model or a folder.")
        if own.frozen and own.start_from:
            raise InputError(f"'{name}.start_from' needs an encoder that is not frozen, as in paper-joint.")
    if recipe.architecture.ridge and not any(own.frozen or own.kind for own in recipe.inputs.values()):
        raise InputError("'ridge' needs a frozen encoder. Set 'ridge' to false to fine-tune all of them.")


def load_recipe(name: str = "joint", changes: Mapping[str, Any] | None = None) -> Recipe:
    """Load a recipe.

    Args:
        name: A shipped recipe or a file. Either changes the shipped recipe named by its `base` key, or `joint`.
        changes: Values to lay over it, by key.
    """
    return _build(merge(_recipe_values(name, ()), _unsectioned(as_changes(changes))))


def input_key(name: str) -> str:
    """As a user writes it."""
    return name if name in MODALITIES else f"extractors.{name}"


def short_key(key: str) -> str:
    """`training.epochs` as `epochs`."""
    section, _, rest = key.partition(".")
    return rest if section in SECTIONS and rest in SECTIONS[section].__dataclass_fields__ else key  # type: ignore[attr-defined]


def _unsectioned(values: Mapping[str, Any]) -> dict[str, Any]:
    sections = {key: value for key, value in values.items() if key in SECTIONS and isinstance(value, Mapping | None)}
    dotted = {f"{section}.{key}": value for section, own in sections.items() for key, value in (own or {}).items()}
    return {short_key(str(key)): value for key, value in {**values, **dotted}.items() if key not in sections}


def _build(values: dict[str, Any]) -> Recipe:
    sections: dict[str, Any] = {
        name: build(section, {key: values[key] for key in section.__dataclass_fields__ if key in values})  # type: ignore[attr-defined]
        for name, section in SECTIONS.items()
    }
    rest = {key: value for key, value in values.items() if key not in FIELDS}
    for section in sections.keys() & rest:  # it holds a key that is not its own
        build(SECTIONS[section], rest[section], f"{section}.")
    return build(Recipe, rest | sections, known=FIELDS)


def _recipe_values(name: str, seen: tuple[str, ...]) -> dict[str, Any]:
    if name in seen:
        raise InputError(f"The recipe '{name}' has itself as its base.")
    values = read_config(name, "recipe")
    base = values.pop("base", "joint")
    keys = [key for pair in values.items() for key in _unsectioned(dict([pair]))]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise InputError(f"'{twice[0]}' is given twice in {name}, with its section and without.")
    return merge(_recipe_values(str(base), (*seen, name)) if base else {}, _unsectioned(values))
