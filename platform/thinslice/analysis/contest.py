"""Whether a new model should replace the champion."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from pandas import DataFrame

from thinslice.analysis.metrics import FEWEST_PEOPLE, estimate
from thinslice.progress import count

FEWEST_CLIPS = 10


@dataclass(frozen=True)
class Candidate:
    scores: DataFrame  # by clip id and trait, of held-out clips that chose nothing and leak nothing
    fitted: frozenset[str]  # the clips that it learnt from
    has_forgotten: bool = False  # it learnt from someone who has since been forgotten
    finds_person: bool = False


def contest(new: Candidate, old: Candidate, labels: DataFrame, people: Mapping[str, int]) -> tuple[bool, str]:
    """Whether the `new` model wins, and why. `labels` and `people` are today's, by clip id.

    A 95% interval of the paired difference in mean r decides. If it includes zero, the model that learnt from more of
    today's people wins; then one that learnt from nobody who was forgotten; then one that finds the rated person;
    and then the champion.
    """
    if lost := [trait for trait in old.scores if trait not in new.scores]:
        return False, f"the two cannot be compared, since the new one does not score {lost[0]}"
    clips = sorted(set(new.scores.index).intersection(old.scores.index, labels.index))
    owners = np.array([people[clip] for clip in clips])
    shared = f"{count(len(clips), 'held-out clip')} that both have"
    learnt = [len({people[clip] for clip in side.fitted if clip in people}) for side in (new, old)]
    if len(clips) >= FEWEST_CLIPS and len(set(owners)) >= FEWEST_PEOPLE:
        *scores, truth = (
            side[~side.index.duplicated()].loc[clips, old.scores.columns].values
            for side in (new.scores, old.scores, labels)
        )
        challenger, holder = (estimate(own, truth, owners)["r"] for own in scores)
        gain, low, high = (challenger - holder).at(-1)
        figures = f"on the {shared}, the new one's r differs by {gain:+.3f} (95% interval {low:+.3f} to {high:+.3f})"
        if low > 0 or high < 0:
            return low > 0, figures
        figures += ", which is a tie"
    elif learnt[1]:
        figures = f"the {shared} are too few to tell them apart"
    else:
        return False, "the two cannot be compared, since the champion learnt from none of today's people"
    if learnt[0] != learnt[1]:
        sizes = f"it learnt from {max(learnt):,} of today's people, the other from {min(learnt):,}"
        return learnt[0] > learnt[1], f"{figures}; {sizes}"
    if old.has_forgotten and not new.has_forgotten:
        return True, f"{figures}; the other learnt from someone who has since been forgotten"
    if new.finds_person and not old.finds_person and new.has_forgotten == old.has_forgotten:
        return True, f"{figures}; the other does not find the rated person in a recording"
    return False, figures
