import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LinearRegression

from thinslice.analysis.calibration import Fold, calibrate
from thinslice.analysis.metrics import correlation_gap, correlations, estimate, measure
from thinslice.analysis.reliability import cronbach_alpha, icc


def pair(seed, clips=200, traits=3):
    random = np.random.default_rng(seed)
    labels = random.normal(0.5, 0.1, (clips, traits))
    return 0.25 + 0.5 * labels + random.normal(0, 0.05, labels.shape), labels


@pytest.mark.parametrize("seed", range(5))
def test_metrics_match_scipy_and_scikit_learn(seed):
    scores, labels = pair(seed)
    labels[:: seed + 2, 1] = np.nan
    ours = measure(scores, labels, 0.52)
    for trait in range(3):
        x, y = (side[~np.isnan(labels[:, trait]), trait] for side in (scores, labels))
        expected = {
            "r": stats.pearsonr(x, y).statistic,
            "concordance": 2 * np.cov(x, y, bias=True)[0, 1] / (x.var() + y.var() + (x.mean() - y.mean()) ** 2),
            "1-MAE": 1 - metrics.mean_absolute_error(y, x),
            "accuracy": metrics.accuracy_score(y > 0.52, x > 0.52),
            "F1": metrics.f1_score(y > 0.52, x > 0.52),
        }
        assert {name: values[trait] for name, values in ours.items()} == pytest.approx(expected)
    np.testing.assert_allclose(correlations(scores), np.corrcoef(scores.T))


def test_intervals_match_scipy_and_resample_people_not_clips():
    scores, labels = pair(0, traits=1)
    theirs = stats.bootstrap(
        (scores[:, 0], labels[:, 0]),
        lambda x, y: stats.pearsonr(x, y).statistic,
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=0,
    )
    ours = estimate(scores, labels, np.arange(200))["r"].at(0)
    assert ours[1:] == pytest.approx(tuple(theirs.confidence_interval), abs=0.012)
    tenfold = estimate(np.tile(scores, (10, 1)), np.tile(labels, (10, 1)), np.tile(np.arange(200), 10))["r"].at(0)
    assert tenfold == pytest.approx(ours)
    assert np.isnan(estimate(scores, labels, np.arange(200) % 3)["r"].at(0)[1])


def test_icc_and_alpha_match_shrout_and_fleiss_and_scipy():
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float)
    panel, strangers = np.tile(np.arange(4), (6, 1)), np.arange(24).reshape(6, 4)
    assert icc(ratings, panel) == pytest.approx((0.71, 0.91), abs=0.005)  # their table 4
    assert icc(ratings, strangers) == pytest.approx((0.17, 0.44), abs=0.005)
    assert icc(ratings, strangers)[1] == pytest.approx(1 - 1 / stats.f_oneway(*ratings).statistic)
    assert cronbach_alpha(ratings) == pytest.approx(icc(ratings, panel)[1])


@pytest.mark.parametrize("seed", range(5))
def test_conformal_intervals_cover_new_people(seed):
    scores, labels = pair(seed, 4000)
    _, low, high = calibrate([Fold(scores, scores[:500], labels[:500], np.arange(500))], scores, labels).apply(
        scores[500:]
    )
    assert ((low <= labels[500:]) & (labels[500:] <= high)).mean() == pytest.approx(0.9, abs=0.025)


def test_too_few_people_give_no_interval():
    scores, labels = pair(0)
    calibration = calibrate([Fold(scores, scores, labels, np.arange(200) % 19)], scores, labels)
    assert calibration.radius == (None,) * 3 and np.isnan(calibration.apply(scores)[1]).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("features", [3, 60], ids=["sound", "overfitted"])
def test_human_correlations_hold_on_new_people_for_a_model_that_no_fold_is(seed, features):
    random = np.random.default_rng(seed)
    cues = np.hstack(
        [random.normal(size=(6000, 3)) @ (0.2 * np.eye(3) + 0.5), random.normal(size=(6000, features - 3))]
    )
    labels = 0.5 + 0.05 * (cues[:, :3] + random.normal(size=(6000, 3)))
    known, new = np.arange(600), slice(600, None)

    def scores_of(rows):
        return LinearRegression().fit(cues[rows], labels[rows]).predict(cues)

    folds = []
    for held in (known % 5 == fold for fold in range(5)):
        own = scores_of(known[~held])
        folds.append(Fold(own[known[~held]], own[known[held]], labels[known[held]], known[held]))
    scores = scores_of(known)
    human = calibrate(folds, scores[known], labels[known]).apply(scores[new], human=True)[0]
    assert correlation_gap(scores[new], labels[new]) > 0.15 and correlation_gap(human, labels[new]) < 0.04
    np.testing.assert_allclose(human.std(0), scores[new].std(0), rtol=0.05)
