"""One trial of a sweep: fit its run as far as its rung, and note its r on the people who choose."""

import dataclasses
from collections.abc import Callable

import numpy as np

from thinslice.analysis.metrics import mean_r
from thinslice.corpus.splits import Split
from thinslice.learners.learner import History, Progress, Task
from thinslice.runs import protocol
from thinslice.runs.sweeps import SweepRuns
from thinslice.store.examples import Examples, Kept
from thinslice.store.trials import FINISHED, STOPPED, Trial


def carry_out_trial(runs: SweepRuns, trial: Trial, kept: Kept, on_epoch: Callable[[int], None]) -> None:
    """Fill in a `trial` of these `runs`, on the features `kept` in memory. `on_epoch` is told of each epoch."""
    run = runs.at(trial.point)
    run.prepare_folder()
    examples, final, training = Examples(run.data.locations, 0, kept), run.splits[-1], run.recipe.training

    def note(history: History, epoch: float, scores: np.ndarray | None) -> None:
        trial.history, trial.r = history, next(entry["validation_r"] for entry in history if entry["epoch"] == epoch)
        trial.scores = trial.scores if scores is None else scores.round(8).tolist()

    def report(progress: Progress, done: float) -> None:
        if done == progress.epoch and progress.history:
            chosen = progress.chosen
            note(progress.history, chosen["epoch"], progress.outputs if chosen is progress.history[-1] else None)
            on_epoch(progress.epoch)

    def fit(split: Split, task: Task) -> tuple[Progress, np.ndarray, float]:
        state, progress = run.spec.learner.fit(task)
        spec = run.spec
        scores = protocol.scores_of(spec.learner, state, examples, split.validation, spec.extractors, len(spec.traits))
        scores = np.concatenate([scores, state["left_out"]]) if runs.ranks_by_left_out else scores
        return progress, scores, mean_r(scores, task.labels[runs.selection_clips(split)])

    if runs.sweep.table:
        protocol.carry_out(run, examples)
        outcome = run.outcome(final)
        note(outcome.history, outcome.epoch, outcome.validation)
        trial.status = FINISHED
        return
    epochs = min(training.epochs, trial.rung or training.epochs)
    task = protocol.task_of(run, examples, final, report)
    progress, scores, r = fit(final, dataclasses.replace(task, training=dataclasses.replace(training, epochs=epochs)))
    trial.history, trial.r, trial.scores = progress.history, r, scores.round(8).tolist()
    trial.fold_r = [fit(split, protocol.task_of(run, examples, split))[2] for split in run.splits[:-1]]
    is_paused = epochs < training.epochs and progress.epoch >= epochs and not progress.is_out_of(training.patience)
    trial.status = STOPPED if is_paused else FINISHED
