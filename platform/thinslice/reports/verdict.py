"""The findings, in plain words. One thing is called better than another only where a paired interval excludes zero."""

import math
from collections.abc import Iterator

import numpy as np

from thinslice.analysis.findings import Findings
from thinslice.analysis.groups import SMALL_GROUP
from thinslice.analysis.heldout import HeldOut
from thinslice.analysis.lens import TOGETHER
from thinslice.analysis.metrics import Estimate, Interval
from thinslice.progress import count, some
from thinslice.reports.cue_names import CUE_NAMES

UNRELIABLE = 0.5  # an ICC below which most of the labels' variance is noise
NEGLIGIBLE = 0.002  # two models that are almost the same can differ reliably, and by nothing that matters


def figure(own: Interval, digits: int = 2) -> str:
    if math.isnan(own.low):
        return f"{own.value:.{digits}f} (too few people for an interval)"
    return f"{own.value:.{digits}f} (95% interval {own.low:.{digits}f} to {own.high:.{digits}f})"


def _compared(first: Estimate, second: Estimate) -> str:
    value, low, high = (first - second).at()
    if math.isnan(low):
        return "from too few people to compare with"
    if low <= 0 <= high:
        return "not measurably different from"
    return "much the same as" if abs(value) < NEGLIGIBLE else "better than" if low > 0 else "worse than"


def verdict(held: HeldOut, found: Findings) -> list[str]:
    return [
        *_strength(held, found),
        *_classes(found),
        *_leaks(held, found),
        *_rivals(held, found),
        *_reasons(held, found),
        *_bias(found),
    ]


def _strength(held: HeldOut, found: Findings) -> Iterator[str]:
    r, traits, people = found.model["r"], held.corpus.traits, len(set(held.corpus.people))
    who, mean = f"{count(len(held.ids), 'held-out clip')} of {count(people, 'person', 'people')}", r.at()
    strength = "strongly" if mean.value >= 0.7 else "moderately" if mean.value >= 0.4 else "weakly"
    claim = f"agrees {strength} with the raters" if mean.low > 0 else "is not shown to agree with the raters"
    yield f"On {who}, the model {claim}: mean r {figure(mean)}."
    if mean.low > 0 and (unlearnt := [trait.column for t, trait in enumerate(traits) if not r.at(t).low > 0]):
        yield f"No agreement is shown for {some(unlearnt, 12)}."
    if people < SMALL_GROUP:
        yield "So few people were held out that every figure is rough."
    reliabilities = zip(traits, found.raters.icc, found.raters.ceiling, strict=False) if found.raters else ()
    if noisy := [
        f"{t.column} (ICC {max(icc, 0):.2f}, which caps r near {cap:.2f})"
        for t, icc, cap in reliabilities
        if icc < UNRELIABLE
    ]:
        yield f"The raters agree so little that these labels are mostly noise: {some(noisy)}."


def _classes(found: Findings) -> Iterator[str]:
    for trait, own in found.classes.items():
        ours, majority = own["accuracy"], own["majority's accuracy"]
        yield (
            f"On {trait}, yes or no, its AUC is {figure(own['AUC'].at())} and its balanced accuracy "
            f"{own['balanced accuracy'].value[0]:.2f}. Its accuracy of {ours.value[0]:.2f} is "
            f"{_compared(ours, majority)} the {majority.value[0]:.2f} of always giving the commoner answer."
        )


def _leaks(held: HeldOut, found: Findings) -> Iterator[str]:
    if found.leaks:
        kinds = " and ".join(f"{count(int(held.leaks[kind].sum()), 'clip')} with {kind}" for kind in found.leaks)
        clean = found.without_leaks
        rest = f"Without them, mean r is {figure(clean['r'].at())}." if clean else "No held-out clip is free of it."
        yield f"That figure holds a leak: {kinds}. {rest}"
    if not held.corpus.has_people:
        yield "There is no `person` column, so whether someone is on two sides of the split is unknown."


def _rivals(held: HeldOut, found: Findings) -> Iterator[str]:
    rivals = [("1-MAE", found.training_mean, "always guessing the training mean")]
    is_probe = held.probe is not None and np.allclose(held.probe, held.scores, equal_nan=True)
    if found.probe and not is_probe:
        rivals.append(("r", found.probe, "the probe, a ridge regression on frozen encoders"))
    for metric, theirs, name in rivals:
        own, other = found.model[metric], theirs[metric]
        yield f"Its {metric} of {own.value[-1]:.3f} is {_compared(own, other)} the {other.value[-1]:.3f} of {name}."
    if is_probe:
        yield "These scores are the probe's, a ridge regression on frozen encoders: no network adds to them."
    if (raters := found.raters) and raters.model:
        learner = "Refitted without the latter, its ridge part" if held.learnt_from_raters else "It"
        yield (
            f"Half of the raters agree with the other half at r {raters.human.value[-1]:.2f}. {learner} reaches "
            f"{raters.model.value[-1]:.2f} against the same half, "
            f"which is {_compared(raters.model, raters.human)} that."
        )


def _reasons(held: HeldOut, found: Findings) -> Iterator[str]:
    """The strongest confound and the strongest cue, of those whose corrected intervals exclude zero."""
    model = dict(zip((trait.column for trait in held.corpus.traits), found.model["r"].value, strict=False))
    columns = [column for column in dict.fromkeys(column for column, _ in found.confounds) if column != TOGETHER]
    if sure := {key: own for key, own in found.confounds.items() if own.alone.low > 0}:
        (column, trait), own = max(sure.items(), key=lambda pair: pair[1].alone.value)
        names = columns if column == TOGETHER else [column]
        yield (
            f"The column{'s' * (len(names) > 1)} {' and '.join(names) if len(names) < 3 else some(names)} alone "
            f"give{'s' * (len(names) == 1)} r "
            f"{own.alone.value:.2f} on {trait}, against the model's {model[trait]:.2f}. With "
            f"{'that' if len(names) == 1 else 'those'} held constant, the model keeps {own.held_constant.value:.2f}."
        )
    cues = {
        key: own for key, own in (found.lens.cues if found.lens else {}).items() if own.raters.low * own.raters.high > 0
    }
    if cues:
        (trait, cue), pair = max(cues.items(), key=lambda pair: abs(pair[1].raters.value))
        yield (
            f"The strongest cue is {CUE_NAMES[cue].short.lower()}, which goes with {trait} at r "
            f"{pair.raters.value:.2f} for the raters and {pair.model.value:.2f} for the model. "
            "That is an association, not a cause."
        )
    elif found.lens:
        yield "No single cue goes measurably with the raters' labels."


def _bias(found: Findings) -> Iterator[str]:
    for own in found.disparities:
        relation = "a gap not measurably different from that in"
        relation = "a wider gap than in" if own.high < 0 else "a narrower gap than in" if own.low > 0 else relation
        yield (
            f"Scores differ by {own.column}: on {own.trait}, the group {own.group} has an impact ratio of "
            f"{own.model:.2f}, {relation} the raters' labels ({own.raters:.2f})."
        )
