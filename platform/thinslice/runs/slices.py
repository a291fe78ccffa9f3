"""How thin a slice can be: a stored model's scores of slices of held-out clips, also in its own training corpus."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from thinslice.analysis.heldout import HeldOut, Intervals
from thinslice.analysis.reliability import label_weights
from thinslice.config.recipe import Training
from thinslice.corpus.clips import identity
from thinslice.corpus.splits import AUTO_FOLDS, plan_splits
from thinslice.errors import InputError
from thinslice.learners.learner import Task
from thinslice.progress import say
from thinslice.runs.copies import Prepare, with_degraded_copies
from thinslice.runs.heldout import held_out_of_model
from thinslice.runs.run import Scores
from thinslice.runs.slicing import sliced
from thinslice.scoring.model import Model
from thinslice.store.dataset import Dataset
from thinslice.store.examples import MEMORY, Examples

Scorer = Callable[[Dataset], Scores]


def checked_lengths(given: str | Sequence[float], model: Model) -> list[float]:
    """The seconds that a user lists, in order."""
    try:
        lengths = sorted({float(own) for own in (given.split(",") if isinstance(given, str) else given)})
    except ValueError:
        raise InputError(f"'{given}' is not a list of seconds, such as 1,2,5,10.") from None
    if not all(1 <= seconds < np.inf for seconds in lengths):
        raise InputError("A slice must last a second or more.")
    if lengths and not model.spec.finds_person:
        raise InputError(
            f"{model.name} does not find the rated person, so it cannot slice their speech. Train it again."
        )
    return lengths


def out_of_fold(model: Model, data: Dataset, prepare: Prepare) -> Scorer:
    """Scores each person of the `data` with the model's ridge part, fitted again on the other folds' whole clips."""
    from thinslice.runs.protocol import degraded_examples, scores_by_set

    linear, corpus = model.spec.learner.linear, data.corpus
    if not linear or len(corpus.traits) != len(model.spec.traits):
        raise InputError(
            f"{model.name} was trained on these clips, and cannot be fitted again without each person: that takes a "
            "ridge part, and all of its traits. Train with --folds 0, which holds people out, or use another corpus."
        )
    spec, examples = dataclasses.replace(model.spec, learner=linear), Examples(data.locations, MEMORY)
    degraded = degraded_examples(with_degraded_copies(data, model.manifest.recipe.get("degraded_copies", 0), prepare))
    unsplit = dataclasses.replace(corpus, clips=[dataclasses.replace(clip, split="") for clip in corpus.clips])
    folds, weights = [], label_weights(corpus.ratings, corpus.labels)
    for split in plan_splits(unsplit, AUTO_FOLDS)[:-1]:
        train = np.union1d(split.train, split.validation)
        task = Task(
            examples, corpus.labels, corpus.people, train, train[:0], Training(), degraded=degraded, weights=weights
        )
        folds.append(({identity(corpus.clips[p]) for p in split.test}, linear.fit_many(task, [task.labels])[0]))

    def score(some: Dataset) -> Scores:
        found, own = dict[str, np.ndarray](), Examples(some.locations, MEMORY)
        for people, state in folds:
            positions = np.flatnonzero([identity(clip) in people for clip in some.corpus.clips])
            for name, scores in scores_by_set(spec, state, own, positions).items():
                found.setdefault(name, np.full((len(own), linear.traits), np.nan))[positions] = scores
        return found

    return score


def slice_scores(
    model: Model, held: HeldOut, data: Dataset, seconds: float, score: Scorer, prepare: Prepare
) -> Intervals:
    """The scores and intervals of a slice of so many `seconds` from each clip of the `data`; NaN where it has none."""
    if max(item.seconds for item in data.items) <= seconds:
        say(f"No clip lasts more than {seconds:g} s, so the row of that length is of whole clips.")
    data = dataclasses.replace(data, extractors=model.spec.extractors)
    slices, found = sliced(data, seconds, prepare), np.full((3, *held.scores.shape), np.nan)
    if slices.items:
        rows = {own: row for row, own in enumerate(slices.ids)}
        own = np.array(held_out_of_model(model, slices, score(slices), set()).plain)
        has = [clip in rows for clip in held.ids]
        found[:, has] = own[:, [rows[clip] for clip in held.ids if clip in rows]]
    return tuple(found)
