"""The sum of the two: ridge regression, and a network that learns what it leaves, added in logits."""

import dataclasses
from collections.abc import Iterable
from functools import partial
from typing import Literal, Self

import numpy as np

from thinslice.analysis.metrics import average, mean_z
from thinslice.config.recipe import Recipe
from thinslice.config.schema import validated
from thinslice.features.extractor import Example
from thinslice.learners.learner import Baseline, Learner, Progress, Shapes, State, Task, Weights
from thinslice.learners.neural import Neural
from thinslice.learners.ridge import PREFIX, Ridge

Z_THRESHOLD = 3.0  # standard errors. The same people chose the best of the epochs, so two would often be chance.
LEAST_GAIN = 0.01  # of the error. Two models that are almost the same can differ reliably.


@validated
class Residual(Learner):
    kind: Literal["residual"] = "residual"
    ridge: Ridge
    neural: Neural

    @classmethod
    def of(cls, recipe: Recipe, shapes: Shapes) -> Self:
        return cls(ridge=Ridge.of(recipe, shapes), neural=Neural.of(recipe, shapes, residual=True))

    def fit(self, task: Task) -> tuple[State, Progress]:
        """The network is kept only if it lowers the validation people's errors by more than chance."""
        if not task.training.epochs:
            return self.ridge.fit(task)
        (linear,) = self.ridge.fit_many(task, [task.labels])
        baseline = Baseline(linear["left_out"], partial(self.ridge.score, linear))
        state, progress = self.neural.fit(dataclasses.replace(task, baseline=baseline))
        if len(task.validation):
            progress.is_discarded = not (progress.chosen["epoch"] and self._helps(linear, state, task))
        return (linear if progress.is_discarded else linear | state), progress

    def _helps(self, linear: State, network: State, task: Task) -> bool:
        errors = (
            self.predict(state, map(task.examples.__getitem__, task.validation)) - task.labels[task.validation]
            for state in (linear, linear | network)
        )
        # A shift of all scores towards the validation people's mean is chance, however many clips it helps.
        without, together = (abs(own - average(own, axis=0)) for own in errors)
        gains = average(without - together)
        return (
            gains.mean() > LEAST_GAIN * np.nanmean(without)
            and mean_z(gains, task.people[task.validation]) > Z_THRESHOLD
        )

    def predict(self, state: State, examples: Iterable[Example]) -> np.ndarray:
        if "network" not in state:
            return self.ridge.predict(state, examples)
        return self.neural.predict(state | {"baseline": partial(self.ridge.score, state)}, examples)

    def save(self, state: State) -> Weights:
        return self.ridge.save(state) | (self.neural.save(state) if "network" in state else {})

    def load(self, weights: Weights) -> State:
        linear = {name: value for name, value in weights.items() if name.startswith(PREFIX)}
        rest = {name: weights[name] for name in weights.keys() - linear}
        return self.ridge.load(linear) | (self.neural.load(rest) if rest else {})

    @property
    def description(self) -> str:
        return "Ridge regression, with the joint transformer where that helps"

    @property
    def linear(self) -> Ridge:
        return self.ridge
