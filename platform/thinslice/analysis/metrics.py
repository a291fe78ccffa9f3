"""Metrics for each trait, with intervals from resampling people. Scores and labels run from 0 to 1; NaN is missing."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

RESAMPLES, BATCH = 2000, 100
FEWEST_PEOPLE = 8  # resampling fewer gives intervals that are far too narrow
# People for each degree of freedom. They hold false alarms near 5% in simulations from 30 people on.
PEOPLE_A_DEGREE, PEOPLE_A_DEGREE_OF_R = 5, 2.5
METRICS = ("r", "concordance", "1-MAE", "accuracy", "F1")


def _terms(scores: np.ndarray, labels: np.ndarray, thresholds: np.ndarray | float) -> np.ndarray:
    """What each clip adds to the sums from which every metric follows: (clips, terms, traits)."""
    known = ~np.isnan(scores) & ~np.isnan(labels)
    x, y = np.where(known, scores, 0) - 0.5, np.where(known, labels, 0) - 0.5
    predicted, true = scores > thresholds, labels > thresholds
    terms = [known, x, y, x * x, y * y, x * y, np.abs(x - y), predicted == true, predicted & true]
    return np.stack(terms, axis=1) * known[:, None]


def _metrics(sums: np.ndarray) -> dict[str, np.ndarray]:
    with np.errstate(divide="ignore", invalid="ignore"):
        _, x, y, xx, yy, xy, error, agreed, hits = np.moveaxis(sums / sums[..., :1, :], -2, 0)
        variance_x, variance_y, covariance = xx - x * x, yy - y * y, xy - x * y
        varies = (variance_x > 1e-13) & (variance_y > 1e-13)
        return {
            "r": np.where(varies, covariance / np.sqrt(variance_x * variance_y), 0 * covariance),
            "concordance": 2 * covariance / (variance_x + variance_y + (x - y) ** 2),
            "1-MAE": 1 - error,
            "accuracy": agreed,
            "F1": 2 * hits / (2 * hits + 1 - agreed),
        }


def measure(scores: np.ndarray, labels: np.ndarray, thresholds: np.ndarray | float = 0.5) -> dict[str, np.ndarray]:
    """Each metric of each trait. Concordance is Lin's (1989). Scores that do not vary have an r of 0."""
    return _metrics(_terms(scores, labels, thresholds).sum(0))


def average(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """The mean of what is known, and NaN without a warning where nothing is."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / (~np.isnan(values)).sum(axis)


def mean_r(scores: np.ndarray, labels: np.ndarray) -> float:
    return float(average(measure(scores, labels)["r"]))


def mean_z(values: np.ndarray, people: np.ndarray) -> float:
    """The mean of the clips' `values` in standard errors, which are clustered by `people` (Liang and Zeger, 1986)."""
    sums = np.bincount(np.unique(people, return_inverse=True)[1], values - values.mean())
    variance = np.square(sums).sum() * len(sums) / max(1, len(sums) - 1)
    return float(values.sum() / np.sqrt(variance)) if len(sums) > 1 and variance else 0.0


class Interval(NamedTuple):
    """A value, and the ends of its 95% percentile bootstrap interval; those are NaN with too few people."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimate:
    """Values for each trait and, last, their mean: as measured, and in each resample."""

    value: np.ndarray
    resampled: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        """A paired difference, since the same people give the same resamples."""
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    def __getitem__(self, positions: Any) -> "Estimate":
        return Estimate(self.value[positions], self.resampled[:, positions])

    @classmethod
    def joined(cls, parts: Iterable["Estimate"]) -> "Estimate":
        values, resampled = zip(*((own.value, own.resampled) for own in parts), strict=True)
        return cls(np.concatenate(values), np.concatenate(resampled, axis=1))

    def simultaneous(self, people: int, of_correlations: bool = False) -> list[Interval]:
        """Intervals that all hold at once, 95% of the time: a sup-t band (Montiel Olea and Plagborg-Møller, 2019).

        Args:
            people: Who were resampled. Their standard errors are noisy, so the critical value is Student's.
            of_correlations: Work on Fisher's z.
        """
        from scipy.special import ndtr, stdtrit

        value, resampled = (
            np.arctanh(own.clip(-0.9999, 0.9999)) if of_correlations else own for own in (self.value, self.resampled)
        )
        errors = np.sqrt(average((resampled - value) ** 2, 0))
        largest = np.nan_to_num(abs(resampled - value) / errors.clip(min=1e-12)).max(1, initial=0)
        degrees = people / (PEOPLE_A_DEGREE_OF_R if of_correlations else PEOPLE_A_DEGREE)
        radii = stdtrit(max(4.0, degrees), ndtr(np.quantile(largest, 0.95))) * errors
        ends = (np.tanh(own) if of_correlations else own for own in (value - radii, value + radii))
        return list(map(Interval, self.value.tolist(), *(own.tolist() for own in ends)))

    def at(self, trait: int = -1) -> Interval:
        """By default, of the mean."""
        draws = self.resampled[:, trait][~np.isnan(self.resampled[:, trait])]
        low, high = np.quantile(draws, [0.025, 0.975]) if len(draws) else (np.nan, np.nan)
        return Interval(float(self.value[trait]), float(low), float(high))


def with_mean(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, average(values)[..., None]], axis=-1)


def draws(people: int, resamples: int = RESAMPLES) -> Iterator[np.ndarray]:
    """How often each of so many `people` is in each resample, in batches. They never change, so figures are paired."""
    random = np.random.default_rng(0)
    for _ in range(resamples // BATCH):
        drawn = random.integers(people, size=(BATCH, people)) + people * np.arange(BATCH)[:, None]
        yield np.bincount(drawn.ravel(), minlength=BATCH * people).reshape(BATCH, people).astype(float)


def bootstrap(figures: Callable[[np.ndarray], np.ndarray], people: np.ndarray, resamples: int = RESAMPLES) -> Estimate:
    """A cluster bootstrap over the clips' `people`. `figures` gives a vector from a weight for each clip."""
    names, owners = np.unique(people, return_inverse=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = figures(np.ones(len(people)))
        if len(names) < FEWEST_PEOPLE:
            return Estimate(value, np.full((resamples, len(value)), np.nan))
        return Estimate(
            value, np.stack([figures(draw[owners]) for some in draws(len(names), resamples) for draw in some])
        )


def estimate(
    scores: np.ndarray, labels: np.ndarray, people: np.ndarray, thresholds: np.ndarray | float = 0.5
) -> dict[str, Estimate]:
    """Each metric, with a cluster bootstrap over the `people`. Accuracy and F1 split at the `thresholds`."""
    owners = np.unique(people, return_inverse=True)[1]
    terms, count = _terms(scores, labels, thresholds), int(owners.max()) + 1
    sums = np.zeros((count, *terms.shape[1:]))
    np.add.at(sums, owners, terms)
    flat = sums.reshape(count, -1)
    resampled = _metrics(np.concatenate([some @ flat for some in draws(count)]).reshape(-1, *terms.shape[1:]))
    if count < FEWEST_PEOPLE:
        resampled = {name: np.full_like(values, np.nan) for name, values in resampled.items()}
    return {
        name: Estimate(with_mean(value), with_mean(resampled[name])) for name, value in _metrics(sums.sum(0)).items()
    }


def correlations(values: np.ndarray) -> np.ndarray:
    """Between the columns, each pair over the rows that have both."""
    matrix = np.stack([measure(values, np.broadcast_to(column[:, None], values.shape))["r"] for column in values.T])
    np.fill_diagonal(matrix, 1.0)
    return matrix


def correlation_gap(scores: np.ndarray, labels: np.ndarray) -> float:
    """The mean distance between the scores' and the labels' correlation, over the pairs of traits."""
    return float(average(np.abs(correlations(scores) - correlations(labels))[np.triu_indices(scores.shape[1], 1)]))
