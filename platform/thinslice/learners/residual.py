"""The sum of the two: ridge regression, and a network that learns what it leaves, added in logits."""

import dataclasses
from collections.abc import Iterable
from functools import partial
from typing import Literal, Self

import numpy as np

from thinslice.config.recipe import Recipe
from thinslice.config.schema import validated
from thinslice.features.extractor import Example
from thinslice.learners.learner import Baseline, Learner, Progress, Shapes, State, Task, Weights
from thinslice.learners.neural import Neural
from thinslice.learners.ridge import PREFIX, Ridge


@validated
class Residual(Learner):
    kind: Literal["residual"] = "residual"
    ridge: Ridge
    neural: Neural

    @classmethod
    def of(cls, recipe: Recipe, shapes: Shapes) -> Self:
        return cls(ridge=Ridge.of(recipe, shapes), neural=Neural.of(recipe, shapes, residual=True))

    def fit(self, task: Task) -> tuple[State, Progress]:
        (linear,) = self.ridge.fit_many(task, [task.labels])
        baseline = Baseline(linear["left_out"], partial(self.ridge.score, linear))
        state, progress = self.neural.fit(dataclasses.replace(task, baseline=baseline))
        return linear | state, progress

    def predict(self, state: State, examples: Iterable[Example]) -> np.ndarray:
        return self.neural.predict(state | {"baseline": partial(self.ridge.score, state)}, examples)

    def save(self, state: State) -> Weights:
        return self.ridge.save(state) | self.neural.save(state)

    def load(self, weights: Weights) -> State:
        linear = {name: value for name, value in weights.items() if name.startswith(PREFIX)}
        return self.ridge.load(linear) | self.neural.load({name: weights[name] for name in weights.keys() - linear})

    @property
    def description(self) -> str:
        return "Ridge regression and the joint transformer"

    @property
    def linear(self) -> Ridge:
        return self.ridge
