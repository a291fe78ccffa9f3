"""Ridge regression on each input's summary, in closed form. `ridge_solver` has the mathematics."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from thinslice.analysis.metrics import mean_r
from thinslice.config.recipe import Recipe
from thinslice.config.schema import validated
from thinslice.errors import InputError
from thinslice.features.extractor import Example, Row
from thinslice.learners.learner import Learner, Progress, Shapes, State, Task, Weights

if TYPE_CHECKING:
    from torch import Tensor

    from thinslice.models.linear import LinearModel

PREFIX = "ridge."
BATCH = 1024


@validated
class Ridge(Learner):
    kind: Literal["ridge"] = "ridge"
    summaries: dict[str, int]  # each input's length
    traits: int

    @classmethod
    def of(cls, recipe: Recipe, shapes: Shapes) -> Self:
        if not (summaries := {name: own.summary for name, own in shapes.inputs.items() if own.summary}):
            raise InputError("Ridge regression needs a frozen encoder for a modality that the clips have.")
        return cls(summaries=summaries, traits=len(shapes.heads))

    def fit(self, task: Task) -> tuple[State, Progress]:
        (state,), entry = self.fit_many(task, [task.labels]), {"epoch": 0.0}
        outputs, labels = (
            self.predict(state, map(task.examples.__getitem__, task.validation)),
            task.labels[task.validation],
        )
        if len(labels):
            entry |= {
                "validation_loss": float(np.nanmean(abs(outputs - labels))),
                "validation_r": mean_r(outputs, labels),
            }
        task.report(progress := Progress([entry], outputs), 0)
        return state, progress

    def fit_many(self, task: Task, labels: Sequence[np.ndarray]) -> list[State]:
        """A fit to each set of `labels`, for little more than one. `left_out` has the training clips' scores."""
        from thinslice.learners.ridge_solver import fit_ridges

        def summaries(name: str) -> Iterator[np.ndarray | None]:
            return (task.examples.some(position, [name]).get(name, Row()).summary for position in task.train)

        def copies(name: str) -> np.ndarray:
            positions = [position for position in task.train if name in task.degraded.get(position, ())]
            return np.array([[task.examples.row(p, name).summary, task.degraded[p][name].summary] for p in positions])

        models = [self._blank() for _ in labels]
        weights = np.ones(len(task.train)) if task.weights is None else task.weights[task.train]
        left_out = fit_ridges(
            models, summaries, copies, [own[task.train] for own in labels], task.people[task.train], weights
        )
        return [{"ridge": model, "left_out": scores} for model, scores in zip(models, left_out, strict=True)]

    def predict(self, state: State, examples: Iterable[Example]) -> np.ndarray:
        rest, scores = iter(examples), [np.empty((0, self.traits))]
        while batch := list(islice(rest, BATCH)):
            scores.append(self.score(state, batch).cpu().numpy())
        return np.concatenate(scores)

    def score(self, state: State, batch: list[Example]) -> "Tensor":
        return state["ridge"]([{name: one[name].summary for name in one.keys() & self.summaries} for one in batch])

    def novelty(self, state: State, name: str, row: Row) -> float:
        """The mean square of a row's standardised summary: about 1 for a clip like the training clips."""
        return state["ridge"].novelty(name, row.summary) if name in self.summaries and not row.problem else 0.0

    def save(self, state: State) -> Weights:
        return state["ridge"].state_dict(prefix=PREFIX)

    def load(self, weights: Weights) -> State:
        model = self._blank()
        model.load_state_dict({name.removeprefix(PREFIX): value for name, value in weights.items()})
        return {"ridge": model}

    def _blank(self) -> "LinearModel":
        from thinslice.models.hardware import best_device
        from thinslice.models.linear import LinearModel

        return LinearModel(self.summaries, self.traits).to(best_device())

    @property
    def description(self) -> str:
        return "Ridge regression"

    @property
    def linear(self) -> "Ridge":
        return self
