"""What a learner is: settings with four methods. What it learns is a state, which it hands out and takes back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from thinslice.config.recipe import Recipe, Training
from thinslice.config.schema import validated
from thinslice.features.extractor import Example
from thinslice.models.specs import InputSpec
from thinslice.store.examples import Examples

if TYPE_CHECKING:
    from torch import Tensor

    from thinslice.learners.ridge import Ridge

State = dict[str, Any]  # each learner uses keys of its own, so the states of two can be joined
Weights = dict[str, "Tensor"]
History = list[dict[str, float]]  # one entry for each epoch


@dataclass
class Progress:
    history: History = field(default_factory=list)
    outputs: np.ndarray | None = None  # for the validation clips, in the latest epoch
    is_discarded: bool = False  # its gain over the starting point was within noise

    @property
    def epoch(self) -> int:
        return int(self.history[-1]["epoch"]) if self.history else 0

    @property
    def chosen(self) -> dict[str, float]:
        """The epoch with the least validation loss, or the last one where there is no validation."""
        if "validation_loss" not in self.history[-1]:
            return self.history[-1]
        return self.history[0] if self.is_discarded else min(self.history, key=lambda entry: entry["validation_loss"])

    def is_out_of(self, patience: int) -> bool:
        """Whether `patience` epochs have passed since the chosen one."""
        return bool(self.history) and 0 < patience <= self.epoch - self.chosen["epoch"]


class Baseline(NamedTuple):
    """Scores that a learner is to correct."""

    left_out: "Tensor"  # of each training clip, from a fit without its person
    score: Callable[[list[Example]], "Tensor"]  # of other clips


@dataclass(frozen=True)
class Task:
    """One fit."""

    examples: Examples
    labels: np.ndarray  # (examples, traits), from 0 to 1; NaN is missing
    people: np.ndarray  # each example's, as a number
    train: np.ndarray  # positions
    validation: np.ndarray  # may be empty
    training: Training
    checkpoint: str = ""  # where to resume from, and to save each epoch
    report: Callable[[Progress, float], None] = lambda progress, epochs_done: None
    starts: Mapping[str, bytes] = field(default_factory=dict)  # pretrained encoders as safetensors, by input
    degraded: Mapping[int, Example] = field(default_factory=dict)  # worse recordings of some examples, by position
    baseline: Baseline | None = None
    weights: np.ndarray | None = None  # each example's, where some labels are surer than others


@dataclass(frozen=True)
class Shapes:
    """What a corpus gives a learner, and asks of it."""

    inputs: dict[str, InputSpec]
    heads: tuple[str, ...]  # the head of each trait
    longest: float  # clip, in seconds


@validated
class Learner:
    """Its fields are all that it takes to load what it learnt, and travel inside each model."""

    kind: str

    @classmethod
    def of(cls, recipe: Recipe, shapes: Shapes) -> Self:
        """The learner that a recipe asks for."""
        raise NotImplementedError

    def fit(self, task: Task) -> tuple[State, Progress]:
        """Learn from the task's training clips. The progress has a `validation_r` if the task has validation clips."""
        raise NotImplementedError

    def predict(self, state: State, examples: Iterable[Example]) -> np.ndarray:
        """The scores, (examples, traits). An example may lack some inputs."""
        raise NotImplementedError

    def save(self, state: State) -> Weights:
        raise NotImplementedError

    def load(self, weights: Weights) -> State:
        raise NotImplementedError

    @property
    def description(self) -> str:
        """For the model card."""
        return f"The {self.kind} learner"

    @property
    def linear(self) -> "Ridge | None":
        """Its ridge regression, which takes the same state. It is the report's probe, and knows what is novel."""
        return None

    def encoder_settings(self, name: str) -> dict[str, Any] | None:
        """If it pretrained an encoder for this input, the values that a recipe needs in order to start from that."""
        return None
