"""What held-out people teach a model about its own scores: their error, and how its traits go together."""

from dataclasses import dataclass

import numpy as np

from thinslice.evaluation.metrics import average, correlation_gap, correlations

COVERAGE = 0.9
FEWEST_PEOPLE = 20
GAP_LEFT = 0.024  # less than the raters' matrix is known to; closing it too would cost r for nothing


@dataclass(frozen=True)
class Calibration:
    """For the scores from one set of modalities. A radius of None means that too few people were held out."""

    radius: tuple[float | None, ...]
    # Scores with the raters' correlations are `scores @ matrix + shift`.
    matrix: tuple[tuple[float, ...], ...] = ()
    shift: tuple[float, ...] = ()
    human_radius: tuple[float | None, ...] = ()

    def apply(self, scores: np.ndarray, human: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The scores, and the ends of their intervals."""
        if human and self.matrix:
            scores = (scores @ np.array(self.matrix) + self.shift).clip(0, 1)
        radius = np.array(self.human_radius if human and self.matrix else self.radius, float)
        return scores, (scores - radius).clip(0, 1), (scores + radius).clip(0, 1)


def calibrate(scores: np.ndarray, labels: np.ndarray, people: np.ndarray, reference: np.ndarray) -> Calibration:
    """`reference` holds the labels whose correlations are to be matched."""
    radius = conformal_radius(scores, labels, people)
    if len(set(people)) < FEWEST_PEOPLE or scores.shape[1] < 2:
        return Calibration(radius)
    own, raters = correlations(scores), correlations(reference)
    kept = min(1.0, GAP_LEFT / max(correlation_gap(scores, reference), 1e-9))
    matrix, shift = correlation_map(scores, raters + kept * (own - raters))
    human = conformal_radius((scores @ matrix + shift).clip(0, 1), labels, people)
    return Calibration(radius, tuple(map(tuple, matrix.tolist())), tuple(shift.tolist()), human)


def conformal_radius(scores: np.ndarray, labels: np.ndarray, people: np.ndarray) -> tuple[float | None, ...]:
    """The error that 90% of clips stay within. People, not clips, are the independent draws that it allows for."""
    radii: list[float | None] = []
    for errors in np.abs(scores - labels).T:
        known = ~np.isnan(errors)
        count = len(set(people[known]))
        enough = count >= FEWEST_PEOPLE
        radii.append(float(np.quantile(errors[known], COVERAGE * (1 + 1 / count), method="higher")) if enough else None)
    return tuple(radii)


def correlation_map(scores: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The linear map that gives the scores the target correlations, and keeps their means and spreads.

    Of all such maps it moves the standardised scores least: it is the optimal transport between two Gaussians.
    """
    centre, spread = average(scores, 0), np.maximum(scores.std(0), 1e-6)
    own = correlations(scores)
    root, inverse_root = _power(own, 0.5), _power(own, -0.5)
    transport = inverse_root @ _power(root @ np.where(np.isnan(target), own, target) @ root, 0.5, 0.0) @ inverse_root
    matrix = transport / spread[:, None] * spread
    return matrix, centre - centre @ matrix


def _power(matrix: np.ndarray, exponent: float, floor: float = 1e-4) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, floor) ** exponent) @ vectors.T
