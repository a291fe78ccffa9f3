"""All the figures of a report, from held-out scores."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thinslice.analysis.binary import classification
from thinslice.analysis.groups import Disparity, disparities
from thinslice.analysis.heldout import HeldOut, Intervals, set_name
from thinslice.analysis.lens import Confound, Lens, Pair, confounds, lens, self_and_other
from thinslice.analysis.metrics import Estimate, average, correlation_gap, estimate, mean_r, with_mean
from thinslice.analysis.projections import Curve, against_people, against_raters
from thinslice.analysis.regression import standardised
from thinslice.analysis.reliability import FEWEST_CLIPS, icc, mean_ratings, stack_ratings

Metrics = dict[str, Estimate]


class RaterAgreement(NamedTuple):
    """With a reference half of the raters. Arrays have a value for each trait, and then their mean."""

    human: Estimate  # r of the other half
    model: Estimate | None  # r of a model that never learnt from the reference
    icc: np.ndarray  # of the mean of all the raters
    ceiling: np.ndarray  # the r that a perfect model could expect


class Contribution(NamedTuple):
    alone: Estimate  # r
    added: Estimate  # to the other modalities


class Gap(NamedTuple):
    gap: float  # to the raters' correlations
    r: float


class Slice(NamedTuple):
    clips: int  # that got a score
    r: Estimate
    loss: Estimate  # against the same clips, whole
    coverage: float


@dataclass(frozen=True)
class Findings:
    model: Metrics
    training_mean: Metrics
    probe: Metrics | None
    raters: RaterAgreement | None
    without_leaks: Metrics | None  # where some clips leak, and some do not
    leaks: dict[str, Metrics]  # of the clips of each kind that there is
    modalities: dict[str, Contribution]
    coverage: np.ndarray | None  # of the intervals, for each trait and then the mean
    gap: Gap | None
    human_gap: Gap | None
    disparities: list[Disparity]
    classes: dict[str, Metrics]  # of each yes-or-no trait, by its column
    lens: Lens | None
    confounds: dict[tuple[str, str], Confound]  # by column and trait
    self_reports: dict[str, Pair]  # by trait
    people_curve: Curve | None
    rater_curves: tuple[Curve, Curve] | None  # of reliability, and of r
    slices: dict[float, Slice]  # by seconds


def findings_of(held: HeldOut) -> Findings:
    labels, several = held.corpus.labels, len(held.corpus.traits) > 1
    return Findings(
        model=_estimate(held, held.scores),
        training_mean=_estimate(held, held.means),
        probe=None if held.probe is None else _estimate(held, held.probe),
        raters=_raters(held),
        without_leaks=_estimate(held, held.scores, held.clean) if held.clean.any() and not held.clean.all() else None,
        leaks={kind: _estimate(held, held.scores, clips) for kind, clips in held.leaks.items() if clips.any()},
        modalities=_modalities(held),
        coverage=_coverage(held, held.plain),
        gap=Gap(correlation_gap(held.scores, labels), mean_r(held.scores, labels)) if several else None,
        human_gap=None
        if (human := held.human_scores) is None
        else Gap(correlation_gap(human, labels), mean_r(human, labels)),
        disparities=disparities(held),
        lens=lens(held),
        confounds=confounds(held),
        self_reports=self_and_other(held),
        people_curve=against_people(held),
        rater_curves=against_raters(held),
        slices={seconds: _slice(held, own) for seconds, own in held.slices.items()},
        classes={
            held.corpus.traits[t].column: classification(
                held.scores[:, t], held.calibrated[:, t], labels[:, t], held.means[:, t], held.corpus.people
            )
            for t in held.binary
            if not np.isnan(labels[:, t]).all()
        },
    )


def _estimate(held: HeldOut, scores: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Metrics:
    return estimate(scores[rows], held.corpus.labels[rows], held.corpus.people[rows], held.means[rows])


def _raters(held: HeldOut) -> RaterAgreement | None:
    ratings, people = held.corpus.ratings, np.tile(held.corpus.people, len(held.halvings))
    if not held.halvings or sum(len(given) > 1 for given in ratings) < FEWEST_CLIPS:
        return None

    def pooled(sides: Iterable[np.ndarray]) -> np.ndarray:
        """Each halving is standardised, or pooling them would count one half's use of the scale as disagreement."""
        return np.concatenate(list(map(standardised, sides)))

    firsts = pooled(mean_ratings(ratings, [halving.first for halving in held.halvings]))
    references = pooled(mean_ratings(ratings, [halving.reference for halving in held.halvings]))
    references[np.isnan(firsts)] = np.nan
    model = estimate(pooled(held.refitted), references, people)["r"] if held.refitted else None
    values, raters = stack_ratings(ratings)
    reliability = np.array([icc(values[:, :, trait], raters)[1] for trait in range(values.shape[2])])
    ceiling = np.sqrt(reliability.clip(min=0))
    return RaterAgreement(estimate(firsts, references, people)["r"], model, with_mean(reliability), with_mean(ceiling))


def _modalities(held: HeldOut) -> dict[str, Contribution]:
    everything = max(held.by_set, key=len)
    modalities, clips = everything.split("+"), held.having(everything)
    if len(modalities) < 2 or clips.sum() < FEWEST_CLIPS:
        return {}
    r = {name: _estimate(held, scores, clips)["r"] for name, scores in held.by_set.items()}
    return {one: Contribution(r[one], r[everything] - r[set_name(set(modalities) - {one})]) for one in modalities}


def _coverage(held: HeldOut, intervals: Intervals | None) -> np.ndarray | None:
    if intervals is None or np.isnan(intervals[1]).all():
        return None
    (_, low, high), labels = intervals, np.where(held.clean[:, None], held.corpus.labels, np.nan)
    return with_mean(average(np.where(np.isnan(low + labels), np.nan, (low <= labels) & (labels <= high)), 0))


def _slice(held: HeldOut, own: Intervals) -> Slice:
    r, whole = (
        _estimate(held, np.where(np.isnan(own[0]), np.nan, scores))["r"] for scores in (own[0], held.calibrated)
    )
    coverage = _coverage(held, own)
    return Slice(int((~np.isnan(own[0]).all(1)).sum()), r, r - whole, np.nan if coverage is None else coverage[-1])
