"""Calibration on held-out people: conformal intervals, probabilities, and a linear map to the raters' correlations."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from thinslice.analysis.binary import platt_scaling
from thinslice.analysis.metrics import correlations

COVERAGE = 0.9
Z = NormalDist().inv_cdf((1 + COVERAGE) / 2)
FEWEST_PEOPLE, FEWEST_SLICES = 20, 8
SHORT = 0.6  # of the usual length: the error of shorter clips must be measured
HUMAN_GAP = "human_correlation_gap"  # its name among a model's metrics
GAP_AIM = 0.04  # between the raters' correlations and those of mapped scores; users are told of a larger one


@dataclass(frozen=True)
class Calibration:
    """For the scores from one set of modalities. A radius of None means that too few people were held out."""

    radius: tuple[float | None, ...]
    # Scores with the raters' correlations are `scores @ matrix + shift`.
    matrix: tuple[tuple[float, ...], ...] = ()
    shift: tuple[float, ...] = ()
    human_radius: tuple[float | None, ...] = ()
    # For clips shorter than the last of these seconds, what each adds to each trait's squared radius.
    lengths: tuple[float, ...] = ()
    widening: tuple[tuple[float, ...], ...] = ()
    human_widening: tuple[tuple[float, ...], ...] = ()
    # For each yes-or-no trait: its position, and the slope and intercept that turn its score into log odds.
    logistic: tuple[tuple[int, float, float], ...] = ()

    def apply(self, scores: np.ndarray, human: bool = False, seconds: Any = 0.0) -> tuple[np.ndarray, ...]:
        """The scores, and the ends of their intervals. A yes-or-no trait gets a probability, and no interval.

        Args:
            scores: Of one clip, (traits,), or of several, (clips, traits).
            human: Give them the raters' correlations.
            seconds: The length of the clip, or of each; 0 if it is not known.
        """
        probabilities = {trait: 0.5 + np.tanh((a * scores[..., trait] + b) / 2) / 2 for trait, a, b in self.logistic}
        if human := human and bool(self.matrix):
            scores = (scores @ np.array(self.matrix) + self.shift).clip(0, 1)
        radius = np.array(self.human_radius if human else self.radius, float)
        if self.lengths:  # the variance of a mean over time falls as 1 / seconds
            inverse, known = 1 / np.where(seconds, seconds, np.inf), 1 / np.array(self.lengths[::-1])
            by_trait = np.array(self.human_widening if human else self.widening)[::-1].T
            added = np.stack([np.interp(inverse, known, own) for own in by_trait], axis=-1)
            radius = np.sqrt(radius**2 + np.where(self.is_too_brief(seconds)[..., None], np.nan, added))
        scores = scores.copy()
        for trait, probability in probabilities.items():
            scores[..., trait], radius[..., trait] = probability, np.nan
        return scores, (scores - radius).clip(0, 1), (scores + radius).clip(0, 1)

    def slopes(self, scores: np.ndarray, human: bool = False) -> np.ndarray:
        """The Jacobian of `apply` at one clip's `scores`, without its clipping: (traits, traits)."""
        slopes = np.array(self.matrix) if human and self.matrix else np.eye(len(scores))
        for trait, slope, _ in self.logistic:
            probability, slopes[:, trait] = self.apply(scores)[0][trait], 0
            slopes[trait, trait] = slope * probability * (1 - probability)
        return slopes

    def is_too_brief(self, seconds: Any) -> np.ndarray:
        """Whether clips of so many `seconds` are shorter than any on which the error was measured."""
        shortest = min(0.9 * self.lengths[0], SHORT * self.lengths[-1]) if self.lengths else 0
        return np.greater(seconds, 0) & np.less(seconds, shortest)

    def widened(self, differences: Mapping[float, np.ndarray], usual: float) -> "Calibration":
        """With intervals for short clips. A slice's error is its whole clip's plus an independent, Gaussian one.

        Args:
            differences: For each length, the scores of slices less those of their whole clips: (slices, traits).
            usual: The length from which intervals need no widening.
        """
        known = {seconds: own[~np.isnan(own).any(1)] for seconds, own in differences.items()}
        known = {seconds: own for seconds, own in known.items() if len(own) >= FEWEST_SLICES}
        known[usual] = np.zeros((1, len(self.radius)))

        def squared_radii(matrix: np.ndarray) -> tuple[tuple[float, ...], ...]:
            return tuple(tuple(np.square(Z * own @ matrix).mean(0).tolist()) for own in known.values())

        plain, human = (
            squared_radii(np.eye(len(self.radius))),
            squared_radii(np.array(self.matrix)) if self.matrix else (),
        )
        return dataclasses.replace(self, lengths=tuple(known), widening=plain, human_widening=human)


@dataclass(frozen=True)
class Fold:
    """One model's scores, each (clips, traits)."""

    seen: np.ndarray  # of the clips that it learnt from
    scores: np.ndarray  # of held-out clips
    labels: np.ndarray  # of those
    people: np.ndarray


def calibrate(
    folds: Sequence[Fold], seen: np.ndarray, reference: np.ndarray, binary: Sequence[int] = ()
) -> Calibration:
    """Calibrate a model on the held-out people of some folds, which may be its own or those of models like it.

    Args:
        folds: The held-out scores.
        seen: This model's scores of the clips that it learnt from.
        reference: The labels whose correlations are to be matched.
        binary: The positions of the yes-or-no traits.
    """
    scores, labels, people = (
        np.concatenate([getattr(one, part) for one in folds]) for part in ("scores", "labels", "people")
    )
    radius, count = conformal_radius(scores, labels, people), len(set(people))
    logistic = tuple(
        (trait, *platt_scaling(scores[known, trait], labels[known, trait]))
        for trait in binary
        for known in [~np.isnan(scores + labels)[:, trait]]
        if radius[trait] is not None
    )
    if min(count, len(seen), *(len(fold.seen) for fold in folds)) < FEWEST_PEOPLE or scores.shape[1] < 2:
        return Calibration(radius, logistic=logistic)
    drift, target = _drift(folds, count), correlations(reference)
    maps = (correlation_map(fold.seen, drift, target) for fold in folds)
    mapped = np.concatenate([fold.scores @ matrix + shift for fold, (matrix, shift) in zip(folds, maps, strict=True)])
    matrix, shift = correlation_map(seen, drift, target)
    human = conformal_radius(mapped.clip(0, 1), labels, people)
    return Calibration(radius, tuple(map(tuple, matrix.tolist())), tuple(shift.tolist()), human, logistic=logistic)


def conformal_radius(scores: np.ndarray, labels: np.ndarray, people: np.ndarray) -> tuple[float | None, ...]:
    """Split conformal prediction: the error that 90% of clips stay within.

    People, not clips, are the independent draws that it allows for.
    """
    radii: list[float | None] = []
    for errors in np.abs(scores - labels).T:
        known = ~np.isnan(errors)
        count = len(set(people[known]))
        enough = count >= FEWEST_PEOPLE
        radii.append(float(np.quantile(errors[known], COVERAGE * (1 + 1 / count), method="higher")) if enough else None)
    return tuple(radii)


def _drift(folds: Sequence[Fold], people: int) -> np.ndarray:
    """How the covariance of new people's scores differs from that of the clips a model learnt from.

    It is the covariance D of the held-out scores, each whitened by its own model's training scores, so the identity
    if nothing differs. Sampling alone puts D at a squared distance of k (k + 1) / people from the identity, and it is
    shrunk towards the identity by that share of its distance (Ledoit and Wolf, 2004).
    """
    whitened = [
        (fold.scores - fold.seen.mean(0)) / _spread(fold.seen) @ _power(correlations(fold.seen), -0.5) for fold in folds
    ]
    covariance, identity = np.cov(np.concatenate(whitened).T), np.eye(folds[0].seen.shape[1])
    covariance /= max(covariance.diagonal().mean(), 1e-12)
    noise = len(identity) * (len(identity) + 1) / people
    return covariance + noise / max(noise, np.square(covariance - identity).sum()) * (identity - covariance)


def correlation_map(seen: np.ndarray, drift: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix and shift that give new people's scores the `target` correlations, and keep their means and spreads.

    Of all such maps it moves the standardised scores least: it is the optimal transport between two Gaussians,
    T = C^-1/2 (C^1/2 R C^1/2)^1/2 C^-1/2, where C is the scores' correlation and R the target. C comes from the
    model's own `seen` scores and the `drift`, because its small eigenvalues differ from one model to the next.
    """
    root = _power(correlations(seen), 0.5)
    covariance = root @ drift @ root
    scale = np.sqrt(covariance.diagonal()).clip(min=1e-6)
    own, spread, centre = covariance / scale / scale[:, None], _spread(seen) * scale, seen.mean(0)
    root, inverse_root = _power(own, 0.5), _power(own, -0.5)
    transport = inverse_root @ _power(root @ np.where(np.isnan(target), own, target) @ root, 0.5, 0.0) @ inverse_root
    matrix = transport / spread[:, None] * spread
    return matrix, centre - centre @ matrix


def _spread(scores: np.ndarray) -> np.ndarray:
    return np.maximum(scores.std(0), 1e-6)


def _power(matrix: np.ndarray, exponent: float, floor: float = 1e-5) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, floor) ** exponent) @ vectors.T
