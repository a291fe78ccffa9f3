"""Small linear models of a few readable columns: (clips, columns), with NaN for what is missing."""

from collections.abc import Iterable, Sequence

import numpy as np

from thinslice.analysis.metrics import Estimate, average, estimate, measure

FOLDS = 10
PENALTY = 1.0  # on standardised columns: it only keeps collinear ones solvable


def standardised(columns: np.ndarray) -> np.ndarray:
    centred = columns - average(columns, 0)
    return centred / np.sqrt(average(centred**2, 0)).clip(min=1e-12)


def correlation(x: np.ndarray, y: np.ndarray, people: np.ndarray) -> Estimate:
    """Of each column of `x` with the same of `y`, on any scales, and last their mean."""
    return estimate(0.5 + 0.1 * standardised(x), 0.5 + 0.1 * standardised(y), people)["r"]


def indicators(groups: Sequence[str], kept: Iterable[str]) -> np.ndarray:
    """A column of 0 and 1 for each of the `kept` groups."""
    return (np.array(groups)[:, None] == list(kept)).astype(float)


def cross_validated(x: np.ndarray, y: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Ridge regression's prediction of each column of `y`, from folds of other `people`. A gap in `x` is its mean."""
    design, folds = np.nan_to_num(standardised(x)), np.unique(people, return_inverse=True)[1] % FOLDS
    predictions = np.full(y.shape, np.nan)
    for fold in np.unique(folds):
        for column, target in enumerate(y.T):
            if (train := (folds != fold) & ~np.isnan(target)).any():
                own = design[train] - design[train].mean(0)
                weights = np.linalg.solve(own.T @ own + PENALTY * np.eye(own.shape[1]), own.T @ target[train])
                # The training mean is left out: it falls where the fold's own rises, which would bias r below zero.
                predictions[folds == fold, column] = design[folds == fold] @ weights
    return predictions


def residuals(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """What least squares on `x` leaves of each column of `y`. A gap in `x` is its mean."""
    design, left = np.column_stack([np.ones(len(x)), np.nan_to_num(standardised(x))]), np.full(y.shape, np.nan)
    for column, target in enumerate(y.T):
        known = ~np.isnan(target)
        left[known, column] = (
            target[known] - design[known] @ np.linalg.lstsq(design[known], target[known], rcond=None)[0]
        )
    return left


def partial_r(scores: np.ndarray, labels: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Each trait's r of `scores` and `labels`, with its own column of `given` held constant."""
    left = [
        residuals(np.column_stack(own[:2]), own[2][:, None]) for own in zip(scores.T, labels.T, given.T, strict=True)
    ]
    return measure(*np.stack(left, axis=2).transpose(1, 0, 2))["r"]
