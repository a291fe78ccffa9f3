"""A run, as its workers are told it, and what they leave in the home. Reading either needs no torch."""

import json
from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy

from thinslice import files
from thinslice.corpus.splits import Split
from thinslice.models.blueprint import Blueprint
from thinslice.store.examples import Location
from thinslice.store.tensors import METADATA, is_damaged, read_tensors, write_tensors

PROBE = "probe"
REFIT = "refit"  # with a number: the ridge path, fitted without one half of the raters


@dataclass(frozen=True)
class Plan:
    folder: str  # for the run's checkpoints and outcomes
    blueprint: Blueprint
    locations: list[Location]
    labels: np.ndarray
    people: np.ndarray
    splits: list[Split]
    starts: dict[str, bytes] = field(default_factory=dict)  # pretrained encoders, as safetensors, by modality
    other_labels: tuple[np.ndarray, ...] = ()  # the labels without each reference half of the raters

    def place(self, split: Split, name: str) -> str:
        return f"{self.folder}/{split.name}/{name}"

    def outcome(self, split: Split) -> "Outcome":
        return Outcome.load(self.place(split, "outcome.safetensors"))

    @property
    def finished(self) -> bool:
        return all(files.exists(self.place(split, "outcome.safetensors")) for split in self.splits)

    def discard_damaged(self) -> list[str]:
        """Delete the working files that are damaged, so that they are made again, and return their places."""
        damaged = [place for place in files.listing(self.folder, deep=True) if place.endswith(".safetensors")]
        damaged = [place for place in damaged if is_damaged(place)]
        for place in damaged:
            files.delete(place)
        if not files.exists(self.place(self.splits[-1], "weights.safetensors")):
            files.delete(self.place(self.splits[-1], "outcome.safetensors"))
        return damaged


@dataclass
class Outcome:
    """What one split's fit gave."""

    history: list[dict[str, float]]
    epoch: int  # the one chosen
    validation: np.ndarray  # scores of the validation clips, from before any refit
    test: dict[str, np.ndarray]  # scores of the test clips from each set of modalities, and the probe's; NaN for none
    seen: dict[str, np.ndarray]  # scores of a sample of the training clips, from each set that they have all of

    def save(self, place: str) -> None:
        about = np.frombuffer(json.dumps([self.history, self.epoch]).encode(), np.uint8)
        tests = {f"{part}/{name}": own for part in ("test", "seen") for name, own in getattr(self, part).items()}
        write_tensors(place, safetensors.numpy.save({"about": about, "validation": self.validation, **tests}, METADATA))

    @classmethod
    def load(cls, place: str) -> "Outcome":
        arrays = safetensors.numpy.load(read_tensors(place))
        history, epoch = json.loads(arrays.pop("about").tobytes())
        test, seen = (
            {name.removeprefix(part): scores for name, scores in arrays.items() if name.startswith(part)}
            for part in ("test/", "seen/")
        )
        return cls(history, epoch, arrays["validation"], test, seen)
