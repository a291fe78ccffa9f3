"""A model's scores for clips that it never saw: all that its figures and its calibration come from."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thinslice.analysis.calibration import Calibration, Fold, calibrate
from thinslice.analysis.reliability import Halving
from thinslice.corpus.clips import Corpus

Intervals = tuple[np.ndarray, ...]  # scores, low ends, high ends
Seen = dict[str, np.ndarray]  # a model's scores of its training clips, from each set of modalities
CALIBRATION_PARTS = 5
PROBE = "probe"


def set_name(modalities: Iterable[str]) -> str:
    return "+".join(sorted(set(modalities)))


def modality_sets(modalities: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [some for size in range(len(modalities)) for some in itertools.combinations(modalities, size + 1)]


@dataclass
class HeldOut:
    corpus: Corpus  # the held-out clips alone
    ids: list[str]
    present: list[str]  # the name of each clip's set of modalities
    languages: list[str]
    by_set: dict[str, np.ndarray]  # scores from each set of modalities
    means: np.ndarray  # for each clip, the mean label of those that its model was trained on
    probe: np.ndarray | None = None
    leaks: dict[str, np.ndarray] = field(default_factory=dict)  # for each kind, the clips that it touches
    halvings: list[Halving] = field(default_factory=list)
    refitted: list[np.ndarray] = field(default_factory=list)  # for each, scores learnt without its reference half
    folds: np.ndarray | int = 0  # the number of each clip's fold
    seen: list[Seen] = field(default_factory=lambda: [{}])  # for each fold
    learnt_from_raters: bool = True  # so that the scores in `refitted` are not its own
    plain: Intervals | None = None
    human: Intervals | None = None  # with the raters' correlations
    cues: dict[str, np.ndarray] = field(default_factory=dict)  # NaN where a clip lacks one
    curve: list[np.ndarray] = field(default_factory=list)  # the probe's scores from shares of the training people
    people_trained_on: float = 0.0  # by each fold's model, on average
    slices: dict[float, Intervals] = field(default_factory=dict)  # of so many seconds from each clip

    @property
    def scores(self) -> np.ndarray:
        return self.by_set[max(self.by_set, key=len)]

    @property
    def binary(self) -> list[int]:
        """The positions of the yes-or-no traits."""
        return [position for position, trait in enumerate(self.corpus.traits) if trait.binary]

    @property
    def calibrated(self) -> np.ndarray:
        """The scores as `predict` gives them, with probabilities for the yes-or-no traits."""
        return self.scores if self.plain is None else np.where(np.isnan(self.plain[0]), self.scores, self.plain[0])

    @property
    def human_scores(self) -> np.ndarray | None:
        """With the raters' correlations, if enough people were held out to fit those."""
        return None if self.human is None or np.allclose(self.human[0], self.calibrated) else self.human[0]

    @property
    def clean(self) -> np.ndarray:
        """The clips that leak nothing. The others' errors are optimistic, so they calibrate nothing."""
        return ~np.any([np.zeros(len(self.ids), bool), *self.leaks.values()], axis=0)

    def having(self, name: str) -> np.ndarray:
        """The clips that have every modality of a set."""
        return np.array([set(name.split("+")) <= set(present.split("+")) for present in self.present])

    def calibrations(
        self, seen: Seen, reference: np.ndarray, among: np.ndarray | bool = True
    ) -> dict[str, Calibration]:
        """For a model with these scores of its training clips, from the held-out clips `among` these."""
        labels, people, found = self.corpus.labels, self.corpus.people, {}
        for name, scores in self.by_set.items():
            rows = self.having(name) & self.clean & among
            # Format 1 kept no scores of training clips, so there the held-out ones stand in.
            folds = [
                Fold(
                    own.get(name, scores[rows]),
                    *(values[rows & (self.folds == number)] for values in (scores, labels, people)),
                )
                for number, own in enumerate(self.seen)
            ]
            found[name] = calibrate(folds, seen.get(name, scores[rows]), reference, self.binary)
        return found

    def apply(self, calibrations: dict[str, Calibration], rows: np.ndarray | bool = True, seconds: Any = 0.0) -> None:
        """Set the intervals of these clips, from the `calibrations` by set of modalities and each clip's `seconds`."""
        self.plain, self.human = (
            ends or tuple(np.full_like(self.scores, np.nan) for _ in range(3)) for ends in (self.plain, self.human)
        )
        for name, calibration in calibrations.items():
            own = (np.array(self.present) == name) & rows
            for ends, human in ((self.plain, False), (self.human, True)):
                found = calibration.apply(self.scores[own], human, np.broadcast_to(seconds, own.shape)[own])
                for target, values in zip(ends or (), found, strict=True):
                    target[own] = values

    def cross_calibrate(self, references: list[np.ndarray]) -> None:
        """Cross-conformal intervals: each part of the people gets intervals calibrated on the others.

        The parts are the folds, if there are several. `references` has the training labels of each fold.
        """
        several = len(self.seen) > 1
        parts = np.asarray(self.folds) if several else self.corpus.people % CALIBRATION_PARTS
        for part in np.unique(parts):
            fold = part if several else 0
            self.apply(self.calibrations(self.seen[fold], references[fold], parts != part), parts == part)
