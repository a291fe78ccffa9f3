"""Traits on which raters said yes or no. A label is the share of yes; a clip's class is that of most of its raters."""

import numpy as np

from thinslice.analysis.metrics import Estimate, bootstrap


def platt_scaling(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The slope and intercept of a logistic regression of held-out `labels` on their `scores` (Platt, 1999).

    Its targets are smoothed, so that no probability is 0 or 1. Scores that run against the labels get the base rate.
    """
    from sklearn.linear_model import LogisticRegression

    yes, no = labels.sum(), (1 - labels).sum()
    targets = labels * (yes + 1) / (yes + 2) + (1 - labels) / (no + 2)
    weights = np.concatenate([targets, 1 - targets])
    model = LogisticRegression(alpha=1e-4).fit(np.tile(scores, 2)[:, None], np.repeat([1, 0], len(scores)), weights)
    if model.coef_.item() <= 0:
        return 0.0, float(np.log(targets.mean() / (1 - targets.mean())))
    return model.coef_.item(), model.intercept_.item()


def classification(
    scores: np.ndarray, probabilities: np.ndarray, labels: np.ndarray, base_rates: np.ndarray, people: np.ndarray
) -> dict[str, Estimate]:
    """One trait's figures, with a cluster bootstrap. Each array has a value for each clip.

    Args:
        scores: As the learner gave them. AUC ranks them, with ties as half (Hanley and McNeil, 1982).
        probabilities: Calibrated. Accuracy splits them at 0.5, and balanced accuracy at the base rate.
        labels: Those of 0.5 count for the Brier scores alone.
        base_rates: The share of yes among the training clips, which gives the baselines.
        people: Their numbers.
    """
    known = ~np.isnan(scores + probabilities + labels)
    scores, probabilities, labels, base_rates = (own[known] for own in (scores, probabilities, labels, base_rates))
    ranks, is_yes, is_no = np.unique(scores, return_inverse=True)[1], labels > 0.5, labels < 0.5

    def figures(weights: np.ndarray) -> np.ndarray:
        yes, no = weights * is_yes, weights * is_no
        noes = np.bincount(ranks, no)
        auc = np.bincount(ranks, yes) @ (noes.cumsum() - noes / 2) / yes.sum() / no.sum()
        above = probabilities > base_rates
        accuracies = [(yes @ (own > 0.5) + no @ (own <= 0.5)) / (yes + no).sum() for own in (probabilities, base_rates)]
        briers = [weights @ (own**2 - 2 * own * labels + labels) / weights.sum() for own in (probabilities, base_rates)]
        return np.array([auc, (yes @ above / yes.sum() + no @ ~above / no.sum()) / 2, *accuracies, *briers])

    found = bootstrap(figures, people[known])
    names = ("AUC", "balanced accuracy", "accuracy", "majority's accuracy", "Brier score", "base rate's Brier score")
    return {name: Estimate(found.value[n : n + 1], found.resampled[:, n : n + 1]) for n, name in enumerate(names)}
