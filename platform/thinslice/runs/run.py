"""A run, and what its workers leave in the home. Reading either needs no torch."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import safetensors.numpy

from thinslice import files
from thinslice.analysis.reliability import halvings, label_weights, mean_ratings
from thinslice.config.recipe import Recipe
from thinslice.config.schema import dump
from thinslice.corpus.splits import Split
from thinslice.learners.learner import History
from thinslice.runs import migration
from thinslice.runs.keys import run_key
from thinslice.scoring.spec import ModelSpec
from thinslice.store.dataset import Dataset
from thinslice.store.home import Home
from thinslice.store.tensors import METADATA, is_damaged, read_tensors, write_tensors

Scores = dict[str, np.ndarray]  # each (clips, traits); NaN for a clip without any of the modalities
OUTCOME, WEIGHTS = "outcome.safetensors", "weights.safetensors"
CHOOSE, REFIT = "choose.safetensors", "refit.safetensors"  # checkpoints


@dataclass
class Outcome:
    """What one split's fit gave."""

    history: History
    epoch: int  # the one chosen
    validation: np.ndarray  # scores of the validation clips, from before any refit
    test: Scores  # from each set of modalities, and as `probe` the learner's linear part's
    seen: Scores  # of a sample of the training clips, from each set of modalities that they have all of
    refits: Scores  # of the test clips, by the linear part without each reference half of the raters
    curve: Scores  # of the test clips, by the linear part from some shares of the training people

    def save(self, place: str) -> None:
        about = np.frombuffer(json.dumps([self.history, self.epoch]).encode(), np.uint8)
        parts = {
            f"{part}/{name}": own
            for part in ("test", "seen", "refits", "curve")
            for name, own in vars(self)[part].items()
        }
        write_tensors(place, safetensors.numpy.save({"about": about, "validation": self.validation, **parts}, METADATA))

    @classmethod
    def load(cls, place: str) -> "Outcome":
        arrays = safetensors.numpy.load(read_tensors(place))
        history, epoch = json.loads(arrays["about"].tobytes())
        test, seen, refits, curve = (
            {name.removeprefix(part): arrays[name] for name in sorted(arrays) if name.startswith(part)}
            for part in ("test/", "seen/", "refits/", "curve/")
        )
        return cls(history, epoch, arrays["validation"], test, seen, refits, curve)


@dataclass(frozen=True)
class Run:
    spec: ModelSpec
    data: Dataset  # with just the traits, inputs and clips that the spec uses
    splits: list[Split]  # the folds, then the one whose model is kept
    recipe: Recipe  # for its `training` and `resources`
    home: Home
    starts: dict[str, bytes] = field(default_factory=dict)  # pretrained encoders as safetensors, by input
    winners: tuple["Run", ...] = ()  # of a nested sweep: for each split, the run whose fit stands for it

    @cached_property
    def key(self) -> str:
        if self.winners:
            return run_key([winner.key for winner in self.winners], self.data, self.splits)
        old = migration.run_key(self.recipe, self.spec, self.data, self.splits)
        if old and not (self.starts or self.labels_without_references) and files.exists(self.home.run(old)):
            return old
        others: list[Any] = [own.round(9).tolist() for own in self.labels_without_references]
        others += [] if self.label_weights is None else [self.label_weights.round(6).tolist()]
        others += [files.digest(content.hex()) for content in self.starts.values()]
        return run_key([dump(self.spec), dump(self.recipe.training), others], self.data, self.splits)

    @cached_property
    def labels_without_references(self) -> list[np.ndarray]:
        """For each halving of the raters, if there is a linear part to fit to them."""
        ratings = self.data.corpus.ratings
        references = [halving.reference for halving in halvings(ratings)] if self.spec.learner.linear else []
        return mean_ratings(ratings, references, without=True) if references else []

    @cached_property
    def label_weights(self) -> np.ndarray | None:
        """For a linear part, where clips differ in their number of raters."""
        return label_weights(self.data.corpus.ratings, self.data.corpus.labels) if self.spec.learner.linear else None

    @property
    def folder(self) -> str:
        """For its checkpoints and outcomes."""
        return self.home.work(self.key)

    def place(self, split: Split, name: str) -> str:
        owner = self.winners[[own.name for own in self.splits].index(split.name)] if self.winners else self
        return f"{owner.folder}/{split.name}/{name}"

    def outcome(self, split: Split) -> Outcome:
        return Outcome.load(self.place(split, OUTCOME))

    def weights(self) -> bytes:
        """The final model's, as safetensors."""
        return read_tensors(self.place(self.splits[-1], WEIGHTS))

    @property
    def finished(self) -> bool:
        return all(files.exists(self.place(split, OUTCOME)) for split in self.splits)

    def prepare_folder(self) -> list[str]:
        """List its clips for `forget`, and delete damaged working files so that they are made again. Return those."""
        list_clips(self.folder, self.data)
        places = [place for place in files.listing(self.folder, deep=True) if place.endswith(".safetensors")]
        damaged = list(filter(is_damaged, places))
        for place in damaged:
            files.delete(place)
        if not files.exists(self.place(self.splits[-1], WEIGHTS)):
            files.delete(self.place(self.splits[-1], OUTCOME))
        return damaged


def list_clips(folder: str, *datasets: Dataset) -> None:
    """So that `forget` knows whose predictions a working folder may hold."""
    files.write_json(f"{folder}/clips.json", sorted({clip for data in datasets for clip in data.ids}))
