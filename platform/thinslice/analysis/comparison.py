"""Paired differences between models, on the held-out clips that they share."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.metrics import FEWEST_PEOPLE, Estimate, estimate
from thinslice.errors import InputError


class Comparison(NamedTuple):
    traits: list[str]
    clips: int
    people: int
    metrics: dict[str, dict[str, Estimate]]  # by model
    same_labels: bool  # or else the first model's were used
    left_out: list[str]  # traits that only some score
    out_of_fold: bool  # some scores are those of a model's folds, not its own


def compare_held_out(tables: Mapping[str, HeldOut]) -> Comparison:
    """On the traits that all these models score, and the clips that leak into none of them."""
    first = next(iter(tables.values()))
    columns = [{trait.name: column for column, trait in enumerate(own.corpus.traits)} for own in tables.values()]
    rows = [
        {clip: row for row, clip in enumerate(own.ids) if clean[row]}
        for own in tables.values()
        for clean in [own.clean]
    ]
    traits = [trait for trait in first.corpus.traits if all(trait.name in own for own in columns)]
    clips = [clip for clip in rows[0] if all(clip in own for own in rows)]
    if not traits:
        raise InputError(f"{' and '.join(tables)} have no trait in common.")
    cells = [
        np.ix_([at[clip] for clip in clips], [of[t.name] for t in traits]) for at, of in zip(rows, columns, strict=True)
    ]
    people = first.corpus.people[[rows[0][clip] for clip in clips]]
    if len(set(people)) < FEWEST_PEOPLE:
        raise InputError(
            f"Only {len(set(people))} people were held out from all of {', '.join(tables)}, and {FEWEST_PEOPLE} are "
            "needed. Name a corpus that none of them was trained on: --corpus TABLE"
        )
    labels = [own.corpus.labels[where] for own, where in zip(tables.values(), cells, strict=True)]
    scores = np.array([own.scores[where] for own, where in zip(tables.values(), cells, strict=True)])
    scores[:, np.isnan(scores).any(0)] = np.nan
    metrics = {name: estimate(own, labels[0], people) for name, own in zip(tables, scores, strict=True)}
    same = all(np.allclose(own, labels[0], atol=1e-6, equal_nan=True) for own in labels)
    out_of_fold = any(len(np.unique(own.folds)) > 1 for own in tables.values())
    names = {trait.name: trait.column for own in tables.values() for trait in own.corpus.traits}
    left_out = [column for name, column in names.items() if not all(name in own for own in columns)]
    return Comparison(
        [trait.column for trait in traits], len(clips), len(set(people)), metrics, same, left_out, out_of_fold
    )
