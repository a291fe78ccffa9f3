"""What more people or more raters would be expected to give. Each projection is also made from half of the data."""

from dataclasses import dataclass

import numpy as np

from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.metrics import Estimate, average, bootstrap, estimate, mean_r
from thinslice.analysis.reliability import FEWEST_CLIPS, icc, mean_ratings, stack_ratings

SHARES = (1 / 8, 1 / 4, 1 / 2)  # of the training people, on whom the probe is fitted again
DECAY = 0.5  # r falls short of its limit by a multiple of people ** -DECAY
RATER_RESAMPLES, MOST_CLIPS = 200, 2000


@dataclass(frozen=True)
class Curve:
    """A figure against the size of a study: as measured, and last at twice the size."""

    sizes: list[float]
    values: Estimate
    check: Estimate  # the projection from half of the data to all of it
    checked: Estimate  # what all of it gave


def against_people(held: HeldOut) -> Curve | None:
    """The probe's mean r. A power law through three points gives the next one's gain (Hestness et al., 2017)."""
    if held.probe is None or len(held.curve) != len(SHARES) or not held.people_trained_on:
        return None
    points = [
        estimate(scores, held.corpus.labels, held.corpus.people)["r"][-1:] for scores in (*held.curve, held.probe)
    ]
    steps = (2.0 ** np.arange(4)) ** -DECAY
    slope = (steps[:3] - steps[:3].mean()) / (3 * steps[:3].var())

    def doubled(last: list[Estimate]) -> Estimate:
        own, weights = Estimate.joined(last), np.array([0, 0, 1]) + (steps[3] - steps[2]) * slope
        return Estimate(*(np.minimum(values @ weights[:, None], 1) for values in (own.value, own.resampled)))

    sizes = [share * held.people_trained_on for share in (*SHARES, 1, 2)]
    return Curve(sizes, Estimate.joined([*points, doubled(points[1:])]), doubled(points[:3]), points[-1])


def spearman_brown(reliability: np.ndarray, times: float | np.ndarray) -> np.ndarray:
    """That of the mean of so many `times` as many raters."""
    return times * reliability.clip(min=0) / (1 + (times - 1) * reliability.clip(min=0))


def against_raters(held: HeldOut) -> tuple[Curve, Curve] | None:
    """The labels' reliability, and the model's mean r against them, which grows with its root (Spearman, 1904)."""
    ratings, people = held.corpus.ratings, held.corpus.people
    if not held.halvings or sum(len(given) > 1 for given in ratings) < FEWEST_CLIPS:
        return None
    (values, raters), step = stack_ratings(ratings), 1 + len(ratings) // MOST_CLIPS
    count = (raters >= 0).sum() / len(ratings)
    sizes = sorted({1.0, max(1.0, count / 2), count, 2 * count})

    def reliability(values: np.ndarray, raters: np.ndarray) -> np.ndarray:  # of each trait's labels
        return np.array([icc(own, raters)[1] for own in values.transpose(2, 0, 1)])

    def by_size(weights: np.ndarray) -> np.ndarray:
        rows = np.repeat(np.arange(0, len(values), step), weights.astype(int))
        return average(spearman_brown(reliability(values[rows], raters[rows]), np.array(sizes)[:, None] / count))

    reliabilities = bootstrap(by_size, people[::step], RATER_RESAMPLES)
    r, whole = estimate(held.scores, held.corpus.labels, people)["r"][:-1], reliability(values, raters)
    # The check starts from the first halving's two halves, each alone.
    halves, stepped, projected = [held.halvings[0].first, held.halvings[0].reference], [], []
    for half, labels in zip(halves, mean_ratings(ratings, halves), strict=True):
        if len(own := [kept for given in ratings if (kept := {n: v for n, v in given.items() if n in half})]) > 1:
            theirs, times = reliability(*stack_ratings(own)), count * len(own) / sum(map(len, own))
            stepped.append(average(spearman_brown(theirs, times)))
            projected.append(mean_r(held.scores, labels) * average(_attenuation(theirs, times)))

    def scaled(times: float) -> Estimate:
        factors = _attenuation(whole, times)
        return Estimate(*(average((own * factors).clip(max=1))[..., None] for own in (r.value, r.resampled)))

    def plain(found: list[np.ndarray]) -> Estimate:
        return Estimate(average(np.array([found], float)), np.full((1, 1), np.nan))

    return (
        Curve(sizes, reliabilities, plain(stepped), reliabilities[[sizes.index(count)]]),
        Curve(sizes, Estimate.joined(scaled(size / count) for size in sizes), plain(projected), scaled(1)),
    )


def _attenuation(reliability: np.ndarray, times: float) -> np.ndarray:
    """The factor by which r changes with so many `times` as many raters."""
    return np.sqrt(times / (1 + (times - 1) * reliability.clip(min=0)))
