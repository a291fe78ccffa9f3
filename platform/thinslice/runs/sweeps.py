"""A sweep's runs: one for each point, the same that `train` would make, so that the winner's work is not done again."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thinslice import files
from thinslice.config.recipe import Recipe, Resources, short_key
from thinslice.config.sweep import Sweep, features_of
from thinslice.corpus.splits import Split
from thinslice.errors import Failure, InputError
from thinslice.learners.catalog import has_ridge
from thinslice.runs import migration
from thinslice.runs.keys import run_key
from thinslice.runs.planning import make_run
from thinslice.runs.run import CHOOSE, Run
from thinslice.store.dataset import Dataset
from thinslice.store.home import Home
from thinslice.store.trials import FAILED, FINISHED, Trial, TrialLog


def distinct_features(sweep: Sweep) -> dict[str, Recipe]:
    """A recipe for each set of features. The one that reads the most comes first, so that each file is decoded once."""
    return {features_of(own): own for own in sorted(sweep.sample_recipes(), key=lambda own: -len(own.inputs))}


@dataclass(frozen=True)
class SweepRuns:
    sweep: Sweep
    home: Home
    datasets: dict[str, Dataset]  # by `features_of` a recipe
    starts: dict[str, dict[str, bytes]]  # likewise

    def __post_init__(self) -> None:
        recipes = self.sweep.sample_recipes()
        scopes = {(own.data.modalities, own.data.heads, *self.datasets[features_of(own)].ids) for own in recipes}
        if self.sweep.folds and not self.sweep.table and len(scopes) > 1:
            raise InputError("These trials differ in their modalities, heads or usable clips, so they need folds=0.")

    def at(self, point: dict[str, Any]) -> Run:
        return self._of(self.sweep.recipe_at(point))

    def _of(self, recipe: Recipe) -> Run:
        return make_run(self.datasets[features_of(recipe)], recipe, self.home, self.starts[features_of(recipe)])

    @cached_property
    def key(self) -> str:
        """Of all but the budget and the resources, so that a sweep with a larger budget goes on from a smaller one."""
        sweep = self.sweep
        covering = max(map(len, sweep.space.values())) if sweep.search == "random" else None  # hold every choice
        recipes = sweep.sample_recipes()[:covering]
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

    @cached_property
    def ranks_by_left_out(self) -> bool:
        """Whether every trial has ridge regression, which scores each training person from a fit without them."""
        recipes = self.sweep.sample_recipes()
        return self.sweep.search != "optuna" and not self.sweep.table and all(map(has_ridge, recipes))

    def selection_clips(self, split: Split) -> np.ndarray:
        """The clips of a `split` on which trials are ranked."""
        return np.concatenate([split.validation, split.train]) if self.ranks_by_left_out else split.validation

    def tested(self, trials: list[Trial]) -> Run:
        """The run of the best of these `trials`. Each of its folds is that of the trial which won without that fold."""
        ranked = self.ranked(trials)
        final = self.at(ranked[0].point)
        if not (whole := [trial for trial in ranked if trial.fold_r]):
            return final
        by_fold = np.nan_to_num([trial.fold_r for trial in whole], nan=-math.inf).argmax(0)
        winners = (*(self.at(whole[best].point) for best in by_fold), final)
        return final if {run.key for run in winners} == {final.key} else dataclasses.replace(final, winners=winners)

    @property
    def log(self) -> TrialLog:
        return TrialLog(self.home.work(self.key))

    def ranked(self, trials: list[Trial]) -> list[Trial]:
        """The best first. Only trials that score as many traits as any other compete, since some traits are easier."""
        scored = [trial for trial in trials if trial.status != FAILED and trial.r == trial.r]
        # One that time cut off has scores of the validation clips alone.
        scored = [trial for trial in scored if trial.status == FINISHED or not self.ranks_by_left_out]
        if not scored and (errors := [trial.error for trial in trials if trial.error]):
            raise Failure(f"Every trial failed. The first: {errors[0]}")
        if not scored:
            raise InputError("No trial could be scored in the time allowed. Raise `minutes`.")
        corpus = next(iter(self.datasets.values())).corpus
        widths = [len(corpus.traits_of(self.sweep.recipe_at(trial.point).data.heads)) for trial in scored]
        widest = (trial for trial, width in zip(scored, widths, strict=True) if width == max(widths))
        return sorted(widest, key=lambda trial: -trial.r)

    def delete_checkpoints(self, trials: list[Trial]) -> None:
        for run in (self.at(trial.point) for trial in trials if trial.status != FAILED):
            for split in run.splits:
                files.delete(run.place(split, CHOOSE))
