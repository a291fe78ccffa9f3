"""How far items and raters agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thinslice.analysis.metrics import average, measure

HALVINGS = 20
FEWEST_CLIPS = 10
SAME_PANEL = 0.9  # the share of all possible ratings from which raters count as one panel


def cronbach_alpha(items: np.ndarray) -> float:  # (answers, items), already keyed
    """k / (k - 1) (1 - Σ item variances / variance of the sum), over the complete answers (Cronbach, 1951)."""
    items = items[~np.isnan(items).any(1)]
    count = items.shape[1]
    if count < 2 or len(items) < 3 or not items.sum(1).var():
        return np.nan
    return float(count / (count - 1) * (1 - items.var(0).sum() / items.sum(1).var()))


def item_rest_correlations(items: np.ndarray) -> np.ndarray:
    """Of each item with the mean of the others. One below zero runs against its scale."""
    rests = np.stack([average(np.delete(items, item, axis=1)) for item in range(items.shape[1])], axis=1)
    return measure(items, rests)["r"]


def stack_ratings(ratings: Sequence[dict[str, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The values (clips, most raters of a clip, traits), and the number of each one's rater; NaN and -1 for gaps."""
    numbers = {rater: number for number, rater in enumerate(sorted({rater for given in ratings for rater in given}))}
    shape = len(ratings), max(map(len, ratings))
    values, raters = np.full((*shape, len(next(iter(ratings[0].values())))), np.nan), np.full(shape, -1)
    for clip, given in enumerate(ratings):
        values[clip, : len(given)], raters[clip, : len(given)] = list(given.values()), [numbers[name] for name in given]
    return values, raters


def icc(ratings: np.ndarray, raters: np.ndarray) -> tuple[float, float]:  # both (clips, raters of a clip)
    """The reliability of one rater, and of the raters' mean (Shrout and Fleiss, 1979).

    Where the same raters rated nearly every clip, their leniency cancels out of the labels, and these are ICC(3,1)
    and ICC(3,k). Where raters differ between clips it does not, and these are ICC(1,1) and ICC(1,k).
    """
    rated = (~np.isnan(ratings)).any(1)
    ratings, raters = ratings[rated], raters[rated]
    known = ~np.isnan(ratings)
    counts = known.sum(1)
    total, clips, panel = counts.sum(), len(counts), len(np.unique(raters[known]))
    freedom = total - clips
    if clips < 2 or not freedom:
        return np.nan, np.nan
    if total >= SAME_PANEL * clips * panel:
        offsets = np.bincount(raters[known], (ratings - average(ratings)[:, None])[known])
        ratings, freedom = (
            ratings - (offsets / np.maximum(np.bincount(raters[known]), 1))[raters.clip(0, len(offsets) - 1)],
            freedom - panel + 1,
        )
    means = average(ratings)
    between = (counts * (means - np.nanmean(ratings)) ** 2).sum() / (clips - 1)
    within = np.nansum((ratings - means[:, None]) ** 2) / max(freedom, 1)
    each = (total - (counts**2).sum() / total) / (clips - 1)
    if not between:
        return np.nan, np.nan
    return float((between - within) / (between + (each - 1) * within)), float((between - within) / between)


@dataclass(frozen=True)
class Halving:
    """Two equal halves of the raters. An odd one belongs to neither."""

    first: frozenset[str]
    reference: frozenset[str]


def halvings(ratings: Sequence[dict[str, np.ndarray]]) -> list[Halving]:
    """Random ways to halve the raters, each in both directions; none where few clips have several raters."""
    if sum(len(given) > 1 for given in ratings) < FEWEST_CLIPS:
        return []
    raters = sorted({rater for given in ratings for rater in given})
    random, half, found = np.random.default_rng(0), len(raters) // 2, []
    for _ in range(HALVINGS // 2):
        order = random.permutation(raters).tolist()
        first, second = frozenset(order[:half]), frozenset(order[half : 2 * half])
        found += [Halving(first, second), Halving(second, first)]
    return list(dict.fromkeys(found))


def mean_ratings(
    ratings: Sequence[dict[str, np.ndarray]], raters: Sequence[frozenset[str]], without: bool = False
) -> list[np.ndarray]:
    """For each set of `raters`, each clip's mean over them, or over all but them: (clips, traits), NaN for none."""
    values, numbers = stack_ratings(ratings)
    names = sorted({rater for given in ratings for rater in given})
    chosen = (np.array([name in some for name in names])[numbers] != without for some in raters)
    return [average(np.where(mask[..., None], values, np.nan), 1) for mask in chosen]


def label_weights(ratings: Sequence[dict[str, np.ndarray]], labels: np.ndarray) -> np.ndarray | None:
    """The inverse of each clip's error variance: its raters' over their number, plus half of the clips' true variance.

    That half stands for what a model cannot learn. There are no weights where all clips have as many raters.
    """
    counts = np.array([max(1, sum(not np.isnan(own).all() for own in given.values())) for given in ratings])
    if len(set(counts)) < 2:
        return None
    deviations = (values := stack_ratings(ratings)[0]) - average(values, 1)[:, None]
    within = np.nansum(deviations**2) / max(1, ((~np.isnan(values)).sum(1) - 1).clip(min=0).sum())
    total = float(average(average((labels - average(labels, 0)) ** 2, 0)))
    return 1 / (max(total - within * np.mean(1 / counts), 0.1 * total, 1e-9) / 2 + within / counts)
