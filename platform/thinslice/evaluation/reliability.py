"""How far items and raters agree."""

from collections.abc import Sequence

import numpy as np

from thinslice.evaluation.metrics import average, measure

HALVINGS = 20


def cronbach_alpha(items: np.ndarray) -> float:  # (answers, items), already keyed
    """Over the complete answers."""
    items = items[~np.isnan(items).any(1)]
    count = items.shape[1]
    if count < 2 or len(items) < 3 or not items.sum(1).var():
        return np.nan
    return float(count / (count - 1) * (1 - items.var(0).sum() / items.sum(1).var()))


def item_rest_correlations(items: np.ndarray) -> np.ndarray:
    """Of each item with the mean of the others. One below zero runs against its scale."""
    rests = np.stack([average(np.delete(items, item, axis=1)) for item in range(items.shape[1])], axis=1)
    return measure(items, rests)["r"]


def stack_ratings(ratings: Sequence[dict[str, np.ndarray]]) -> np.ndarray:
    """(clips, most raters of a clip, traits), with NaN where a clip has fewer."""
    stacked = np.full((len(ratings), max(map(len, ratings)), len(next(iter(ratings[0].values())))), np.nan)
    for clip, given in enumerate(ratings):
        stacked[clip, : len(given)] = [given[rater] for rater in sorted(given)]
    return stacked


def icc(ratings: np.ndarray) -> tuple[float, float]:  # (clips, raters), with NaN for gaps
    """ICC(1) and ICC(1,k): the reliability of one rater and of the raters' mean. Raters may differ between clips."""
    ratings = ratings[(~np.isnan(ratings)).any(1)]
    counts = (~np.isnan(ratings)).sum(1)
    total, clips, means = counts.sum(), len(counts), average(ratings)
    if clips < 2 or total == clips:
        return np.nan, np.nan
    between = (counts * (means - np.nanmean(ratings)) ** 2).sum() / (clips - 1)
    within = np.nansum((ratings - means[:, None]) ** 2) / (total - clips)
    raters = (total - (counts**2).sum() / total) / (clips - 1)
    if not between:
        return np.nan, np.nan
    return float((between - within) / (between + (raters - 1) * within)), float((between - within) / between)


def halves(ratings: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Several ways to split each clip's raters into two equal halves, as the means of both."""
    random = np.random.default_rng(0)
    present = ~np.isnan(ratings).all(2)
    half = present.sum(1, keepdims=True) // 2
    pairs = []
    for _ in range(HALVINGS):
        ranks = np.where(present, random.random(present.shape), 2).argsort(1).argsort(1)
        first, second = (
            average(np.where(side[..., None], ratings, np.nan), 1)
            for side in (ranks < half, (ranks >= half) & (ranks < 2 * half))
        )
        pairs.append((first, second))
    return pairs
