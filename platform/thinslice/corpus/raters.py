"""Raters who differ: harsh or mild ones, those who give one answer throughout, and those who run against the rest."""

import math
import shlex
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thinslice.corpus.clips import Corpus
from thinslice.progress import count

FEWEST_RATINGS = 8  # of a rater, to judge them
FEWEST_DEGREES = 20  # of freedom, to tell the raters' variance from the error's
Z_THRESHOLD = 2.0  # standard errors


class Ratings(NamedTuple):
    """One row for each clip and rater."""

    clips: np.ndarray
    raters: np.ndarray  # positions in `names`
    values: np.ndarray  # (rows, traits)
    names: list[str]

    @classmethod
    def of(cls, ratings: Sequence[dict[str, np.ndarray]]) -> "Ratings":
        names, raters = np.unique([rater for given in ratings for rater in given], return_inverse=True)
        values = np.array([own for given in ratings for own in given.values()])
        return cls(np.repeat(np.arange(len(ratings)), list(map(len, ratings))), raters, values, names.tolist())


def offsets(clips: np.ndarray, raters: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Of `size` raters: their BLUP in rating = clip + rater + error, with clips fixed and raters random.

    Only disagreement on the same clips counts, so a rater who happened to get livelier people is not called mild.
    The variances come from Henderson's (1953) method III. All are 0 unless an F test shows that raters differ.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import cg
    from scipy.special import fdtrc

    counts = np.bincount(clips)
    within = values - (np.bincount(clips, values) / counts.clip(min=1))[clips]
    given = sparse.csr_array((np.ones(len(clips)), (clips, raters)), (len(counts), size))
    laplacian = sparse.diags_array(given.sum(0)) - given.T @ sparse.diags_array(1 / counts.clip(min=1)) @ given
    totals, between = np.bincount(raters, within, size), size - connected_components(laplacian, directed=False)[0]
    degrees = len(values) - np.count_nonzero(counts) - between

    def solved(penalty: float) -> np.ndarray:
        return cg(laplacian + penalty * sparse.eye_array(size), totals, rtol=1e-10)[0]

    if not between or degrees < FEWEST_DEGREES:
        return np.zeros(size)
    explained = totals @ solved(1e-6)
    error = max(np.square(within).sum() - explained, 1e-12) / degrees
    if fdtrc(between, degrees, explained / between / error) > 0.01:
        return np.zeros(size)
    return solved(error * laplacian.trace() / (explained - between * error))


def remove_offsets(corpus: Corpus) -> None:
    """Correct the ratings and labels of a `corpus` whose clips have different raters."""
    if len({frozenset(given) for given in corpus.ratings}) < 2 or max(map(len, corpus.ratings)) < 2:
        return
    rated, before = Ratings.of(corpus.ratings), corpus.labels.copy()
    shifts = np.zeros((len(rated.names), len(corpus.traits)))
    for column, values in enumerate(rated.values.T):
        if (known := ~np.isnan(values)).any() and not corpus.traits[column].binary:
            shifts[:, column] = offsets(rated.clips[known], rated.raters[known], values[known], len(shifts))
    if not shifts.any():
        return
    by_name = dict(zip(rated.names, shifts, strict=True))
    corpus.ratings = [{rater: own - by_name[rater] for rater, own in given.items()} for given in corpus.ratings]
    corpus.labels = np.array([mean_rating(list(given.values())) for given in corpus.ratings]).clip(0, 1)
    corpus.reading.append(
        "Raters rated different clips, and some are harsher than others. Their offsets were removed, which moved a "
        f"label by {np.nanmean(abs(corpus.labels - before)):.1%} of the scale on average. --keep-offsets leaves them."
    )


def mean_rating(ratings: Sequence[Sequence[float] | np.ndarray]) -> list[float]:
    """For each trait, whatever the raters' order."""
    given = ([value for value in column if value == value] for column in zip(*ratings, strict=True))
    return [math.fsum(values) / len(values) if values else math.nan for values in given]


def doubtful_raters(
    ratings: Sequence[dict[str, np.ndarray]], answers: dict[str, np.ndarray] | None = None
) -> list[str]:
    """Warnings that name them. `answers` has all of each rater's raw answers, if the `ratings` are their scores."""
    if len({rater for given in ratings for rater in given}) < 2:
        return []
    rated = Ratings.of(ratings)
    known, rows = ~np.isnan(rated.values), np.argsort(rated.raters, kind="stable")
    sums, counts = (
        np.stack([np.bincount(rated.clips, own) for own in part.T], 1) for part in (np.nan_to_num(rated.values), known)
    )
    rest = np.ma.divide(sums[rated.clips] - rated.values, counts[rated.clips] - 1).filled(np.nan)
    constant, contrary = [], []
    for name, own in zip(rated.names, np.split(rows, np.cumsum(np.bincount(rated.raters))[:-1]), strict=True):
        given = answers[name] if answers else rated.values[own]
        given, others = given[~np.isnan(given)], rest[own][~np.isnan(rest[own])]
        if (
            len(given) >= FEWEST_RATINGS
            and np.ptp(given) < 1e-9
            and (len(set(rated.values[known])) > 2 or np.std(others) > 0.3)
        ):
            constant.append(name)
        elif len(own) >= FEWEST_RATINGS and _z(rated.values[own], rest[own]) < -Z_THRESHOLD:
            contrary.append(name)
    kinds = (("the same answer throughout", constant), ("ratings that run against the other raters'", contrary))
    return [
        f"{count(len(names), 'rater')} gave {what}. To leave them out: --without-raters {shlex.quote(','.join(names))}"
        for what, names in kinds
        if names
    ]


def _z(own: np.ndarray, rest: np.ndarray) -> float:
    """Their correlation over the clips, pooled over the traits, in standard errors. Traits count as one draw."""
    pairs = np.ma.array([own, rest], mask=[np.isnan(own + rest)] * 2)
    x, y = (pairs - pairs.mean(1, keepdims=True)).filled(0)
    spread = np.sqrt(np.square(x).sum() * np.square(y).sum())
    return float((x * y).sum() / spread * np.sqrt(pairs[0].count(0).max())) if spread > 1e-12 else 0.0
