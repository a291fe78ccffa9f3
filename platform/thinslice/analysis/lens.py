"""What goes with the labels and with the scores: cues (Brunswik's lens, 1956), confounds and self-reports."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.metrics import Estimate, Interval
from thinslice.analysis.regression import correlation, cross_validated, indicators, residuals
from thinslice.corpus.clips import FEWEST_IN_GROUP, SELF

FEWEST_PEOPLE = 20  # who have a value; fewer say nothing, and the figures would disclose individual values
PEOPLE_A_COLUMN = 4  # or else the confounds explain everything by chance
TOGETHER = "all together"


class Pair(NamedTuple):
    """Correlations with the labels and with the scores. Their intervals hold for the whole table at once."""

    raters: Interval
    model: Interval


@dataclass(frozen=True)
class Lens:
    cues: dict[tuple[str, str], Pair]  # by trait and cue
    with_labels: Estimate  # r of a linear model of all cues, for each trait and their mean
    with_scores: Estimate  # likewise. Its square is the share of the scores' variance that the cues explain


class Confound(NamedTuple):
    alone: Interval  # r of the labels with what it predicts
    held_constant: Interval  # the model's partial r


def _usable(columns: dict[str, np.ndarray], people: np.ndarray) -> dict[str, np.ndarray]:
    """Those that enough people have, and in which not nearly all have one value."""

    def is_usable(values: np.ndarray) -> bool:
        known = ~np.isnan(values)
        if len(set(people[known])) < FEWEST_PEOPLE:
            return False
        return len(set(people[known & (values != np.median(values[known]))])) >= FEWEST_PEOPLE / 2

    return {name: values for name, values in columns.items() if is_usable(values)}


def _sides(held: HeldOut) -> tuple[np.ndarray, np.ndarray]:
    """The labels and the scores, of the same clips."""
    return held.corpus.labels, np.where(np.isnan(held.corpus.labels), np.nan, held.scores)


def _pairs(x: np.ndarray, sides: list[np.ndarray], people: np.ndarray) -> list[Pair]:
    intervals = correlation(np.tile(x, 2), np.hstack(sides), people)[:-1].simultaneous(len(set(people)), True)
    return list(map(Pair, intervals[: x.shape[1]], intervals[x.shape[1] :]))


def lens(held: HeldOut) -> Lens | None:
    people, traits = held.corpus.people, [trait.column for trait in held.corpus.traits]
    if not (cues := _usable(held.cues, people)):
        return None
    x = np.column_stack(list(cues.values()))
    pairs = _pairs(np.tile(x, len(traits)), [side.repeat(len(cues), 1) for side in _sides(held)], people)
    together = (correlation(cross_validated(x, side, people), side, people) for side in _sides(held))
    return Lens(dict(zip(((trait, cue) for trait in traits for cue in cues), pairs, strict=True)), *together)


def confounds(held: HeldOut) -> dict[tuple[str, str], Confound]:
    """By column and trait; with several columns, also for all `TOGETHER`."""
    corpus, people, designs = held.corpus, held.corpus.people, {}
    for title, groups in corpus.groups.items():
        sizes = {group: len(set(people[np.array(groups) == group])) for group in dict.fromkeys(groups)}
        if len(large := [group for group, size in sizes.items() if size >= FEWEST_IN_GROUP]) > 1:
            designs[title] = indicators(groups, large)
    numbers = {title: values for title, values in corpus.covariates.items() if not title.startswith(SELF)}
    designs |= {title: values[:, None] for title, values in _usable(numbers, people).items()}
    designs |= {TOGETHER: np.hstack(list(designs.values()))} if len(designs) > 1 else {}
    most = len(set(people)) / PEOPLE_A_COLUMN if len(set(people)) >= FEWEST_PEOPLE else 0
    if not (designs := {title: x for title, x in designs.items() if x.shape[1] <= most}):
        return {}
    labels, scores = _sides(held)
    alone = (correlation(cross_validated(x, labels, people), labels, people)[:-1] for x in designs.values())
    rest = (correlation(residuals(scores, x), residuals(labels, x), people)[:-1] for x in designs.values())
    found = map(Confound, *(Estimate.joined(parts).simultaneous(len(set(people)), True) for parts in (alone, rest)))
    return dict(zip(((title, trait.column) for title in designs for trait in corpus.traits), found, strict=True))


def self_and_other(held: HeldOut) -> dict[str, Pair]:
    """For each trait that has self-reports."""
    corpus, reports = held.corpus, _usable(held.corpus.covariates, held.corpus.people)
    if not (traits := {n: trait for n, trait in enumerate(corpus.traits) if SELF + trait.name in reports}):
        return {}
    x = np.column_stack([reports[SELF + trait.name] for trait in traits.values()])
    pairs = _pairs(x, [side[:, list(traits)] for side in _sides(held)], corpus.people)
    return {trait.column: pair for trait, pair in zip(traits.values(), pairs, strict=True)}
