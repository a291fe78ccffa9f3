"""A run, as its workers are told it, and what they leave in the home. Reading either needs no torch."""

import json
from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy

from thinslice import files
from thinslice.corpus.splits import Split
from thinslice.models.blueprint import Blueprint
from thinslice.store.examples import Location

PROBE = "probe"


@dataclass(frozen=True)
class Plan:
    folder: str  # for the run's checkpoints and outcomes
    blueprint: Blueprint
    locations: list[Location]
    labels: np.ndarray
    people: np.ndarray
    splits: list[Split]
    starts: dict[str, bytes] = field(default_factory=dict)  # pretrained encoders, as safetensors, by modality

    def place(self, split: Split, name: str) -> str:
        return f"{self.folder}/{split.name}/{name}"

    def outcome(self, split: Split) -> "Outcome":
        return Outcome.load(self.place(split, "outcome.safetensors"))

    @property
    def finished(self) -> bool:
        return all(files.exists(self.place(split, "outcome.safetensors")) for split in self.splits)


@dataclass
class Outcome:
    """What one split's fit gave."""

    history: list[dict[str, float]]
    epoch: int  # the one chosen
    validation: np.ndarray  # scores of the validation clips, from before any refit
    test: dict[str, np.ndarray]  # scores of the test clips from each set of modalities, and the probe's; NaN for none

    def save(self, place: str) -> None:
        about = np.frombuffer(json.dumps([self.history, self.epoch]).encode(), np.uint8)
        tests = {f"test/{name}": scores for name, scores in self.test.items()}
        files.write(place, safetensors.numpy.save({"about": about, "validation": self.validation, **tests}))

    @classmethod
    def load(cls, place: str) -> "Outcome":
        arrays = safetensors.numpy.load(files.read(place))
        history, epoch = json.loads(arrays.pop("about").tobytes())
        validation = arrays.pop("validation")
        return cls(history, epoch, validation, {name.removeprefix("test/"): scores for name, scores in arrays.items()})
