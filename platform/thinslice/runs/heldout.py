"""From scores to held-out results: those of a finished run, and those of a stored model on another corpus."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from thinslice.analysis.heldout import PROBE, HeldOut, set_name
from thinslice.analysis.leaks import SAME_PERSON, SAME_RECORDING, Material, shares_recording
from thinslice.analysis.metrics import average
from thinslice.analysis.reliability import halvings
from thinslice.runs.planning import tested_splits
from thinslice.runs.run import Run, Scores
from thinslice.scoring.model import Model
from thinslice.store import people
from thinslice.store.dataset import Dataset
from thinslice.store.examples import MEMORY, Examples


def materials(data: Dataset) -> list[Material]:
    return [
        Material(clip, item.hashes[1] if has - {"face"} else "", item.hashes[0] if "face" in has else "", samples)
        for clip, item, has in zip(data.corpus.clips, data.items, data.modalities, strict=True)
        for samples in [max(entry.facts.sound_hash for _, entry in item.location.values())]
    ]


def _held_out(data: Dataset, scores: Scores, means: np.ndarray, leaks: dict[str, np.ndarray]) -> HeldOut:
    by_set = {name: values for name, values in scores.items() if name != PROBE}
    present = list(map(set_name, data.modalities))
    return HeldOut(
        data.corpus, data.ids, present, data.languages, by_set, means, scores.get(PROBE), leaks, cues=data.cues
    )


def _joined(parts: Sequence[Scores]) -> Scores:
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}


def held_out(run: Run) -> HeldOut:
    """Of a finished run: its test, or its folds."""
    splits, corpus, read = tested_splits(run), run.data.corpus, materials(run.data)
    outcomes = [run.outcome(split) for split in splits]
    sides = [(split.test, np.union1d(split.train, split.validation)) for split in splits]
    leaks = {
        SAME_PERSON: np.concatenate([np.isin(corpus.people[test], corpus.people[learnt]) for test, learnt in sides]),
        SAME_RECORDING: np.concatenate(
            [shares_recording(*([read[p] for p in side] for side in pair)) for pair in sides]
        ),
    }
    folds = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
    references = [corpus.labels[learnt] for _, learnt in sides]
    means = np.array([average(labels, 0) for labels in references])[folds]
    tested = run.data.take(np.concatenate([split.test for split in splits]))
    held = _held_out(tested, _joined([outcome.test for outcome in outcomes]), means, leaks)
    held.folds, held.seen = folds, [outcome.seen for outcome in outcomes]
    held.halvings, held.refitted = halvings(corpus.ratings), list(_joined([one.refits for one in outcomes]).values())
    held.curve = list(_joined([outcome.curve for outcome in outcomes]).values())
    fitted = (
        learnt if run.recipe.training.refit else split.train for split, (_, learnt) in zip(splits, sides, strict=True)
    )
    held.people_trained_on = float(np.mean([len(set(corpus.people[own])) for own in fitted]))
    held.cross_calibrate(references)
    return held


def stored_scores(model: Model, data: Dataset) -> Scores:
    from thinslice.runs.protocol import scores_by_set

    return scores_by_set(model.spec, model.state, Examples(data.locations, MEMORY), np.arange(len(data.items)))


def held_out_of_model(model: Model, data: Dataset, scores: Scores, known: set[str]) -> HeldOut:
    """Of a stored model's `scores`, on the traits that the `data` have. `known` marks its training people."""
    manifest, corpus = model.manifest, data.corpus
    leaks = {SAME_PERSON: np.array([bool(clip.person) and people.mark(clip.person) in known for clip in corpus.clips])}
    held = _held_out(data, scores, np.tile(manifest.data.means, (len(data.items), 1)), leaks)
    held.apply(manifest.calibrations, seconds=[item.seconds for item in data.items])
    columns = [[trait.name for trait in model.spec.traits].index(trait.name) for trait in corpus.traits]
    held = dataclasses.replace(
        held,
        by_set={name: values[:, columns] for name, values in held.by_set.items()},
        means=held.means[:, columns],
        probe=None if held.probe is None else held.probe[:, columns],
        plain=tuple(side[:, columns] for side in held.plain or ()),
        human=tuple(side[:, columns] for side in held.human or ()),
        halvings=halvings(corpus.ratings),
    )
    raters = {people.mark(rater) for given in corpus.ratings for rater in given}
    if manifest.data.raters is not None and raters.isdisjoint(manifest.data.raters):
        held.refitted, held.learnt_from_raters = [held.scores] * len(held.halvings), False
    return held
