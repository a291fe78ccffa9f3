"""A sweep's runs: one for each point, the same that `train` would make, so that the winner's work is not done again."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from thinslice import files
from thinslice.config.recipe import Recipe, Resources, short_key
from thinslice.config.sweep import Sweep, features_of
from thinslice.errors import Failure, InputError
from thinslice.runs import migration
from thinslice.runs.keys import run_key
from thinslice.runs.planning import make_run
from thinslice.runs.run import CHOOSE, Run
from thinslice.store.dataset import Dataset
from thinslice.store.home import Home
from thinslice.store.trials import FAILED, Trial, TrialLog


def distinct_features(sweep: Sweep) -> dict[str, Recipe]:
    """A recipe for each set of features. The one that reads the most comes first, so that each file is decoded once."""
    return {features_of(own): own for own in sorted(sweep.sample_recipes(), key=lambda own: -len(own.inputs))}


@dataclass(frozen=True)
class SweepRuns:
    sweep: Sweep
    home: Home
    datasets: dict[str, Dataset]  # by `features_of` a recipe
    starts: dict[str, dict[str, bytes]]  # likewise

    def at(self, point: dict[str, Any]) -> Run:
        return self._of(self.sweep.recipe_at(point))

    def _of(self, recipe: Recipe) -> Run:
        return make_run(self.datasets[features_of(recipe)], recipe, self.home, self.starts[features_of(recipe)])

    @cached_property
    def key(self) -> str:
        """Of all but the budget and the resources, so that a sweep with a larger budget goes on from a smaller one."""
        sweep, recipes = self.sweep, self.sweep.sample_recipes()
        fixed = {key: value for key, value in sweep.set.items() if short_key(key) not in Resources.__dataclass_fields__}
        first = self._of(recipes[0])
        # Format 1's key missed the splits. Its trials still count if each was made as today's run of its point.
        old = migration.sweep_key(sweep, fixed, first.recipe, first.spec, self.datasets[features_of(first.recipe)])
        trials = [trial for trial in TrialLog(self.home.work(old)).trials() if trial.history]
        if trials and all(files.exists(self.at(trial.point).folder) for trial in trials):
            return old
        runs = map(self._of, {(features_of(own), own.data.heads): own for own in reversed(recipes)}.values())
        settings = list(sweep.space.items()), sweep.search, sweep.table, fixed, [run.key for run in runs]
        return run_key(settings, first.data, first.splits)

    @property
    def log(self) -> TrialLog:
        return TrialLog(self.home.work(self.key))

    def ranked(self, trials: list[Trial]) -> list[Trial]:
        """The best first. Only trials that score as many traits as any other compete, since some traits are easier."""
        scored = [trial for trial in trials if trial.status != FAILED and trial.r == trial.r]
        if not scored and (errors := [trial.error for trial in trials if trial.error]):
            raise Failure(f"Every trial failed. The first: {errors[0]}")
        if not scored:
            raise InputError("No trial finished an epoch in the time allowed. Raise `minutes`.")
        corpus = next(iter(self.datasets.values())).corpus
        widths = [len(corpus.traits_of(self.sweep.recipe_at(trial.point).data.heads)) for trial in scored]
        widest = (trial for trial, width in zip(scored, widths, strict=True) if width == max(widths))
        return sorted(widest, key=lambda trial: -trial.r)

    def delete_checkpoints(self, trials: list[Trial]) -> None:
        for run in (self.at(trial.point) for trial in trials if trial.status != FAILED):
            files.delete(run.place(run.splits[-1], CHOOSE))
