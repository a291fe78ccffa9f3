"""A model's scores for clips that it never saw: all that its figures and its calibration come from."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from thinslice.corpus.clips import Corpus
from thinslice.evaluation.calibration import Calibration, calibrate
from thinslice.evaluation.reliability import Halving

Intervals = tuple[np.ndarray, ...]  # scores, low ends, high ends


def set_name(modalities: Iterable[str]) -> str:
    return "+".join(sorted(modalities))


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
    plain: Intervals | None = None
    human: Intervals | None = None  # with the raters' correlations

    @property
    def scores(self) -> np.ndarray:
        return self.by_set[max(self.by_set, key=len)]

    @property
    def clean(self) -> np.ndarray:
        """The clips that leak nothing. The others' errors are too small for a stranger's, so they calibrate nothing."""
        return ~np.any([np.zeros(len(self.ids), bool), *self.leaks.values()], axis=0)

    def having(self, name: str) -> np.ndarray:
        """The clips that have every modality of a set."""
        return np.array([set(name.split("+")) <= set(present.split("+")) for present in self.present])

    def calibrations(self, reference: np.ndarray, among: np.ndarray | bool = True) -> dict[str, Calibration]:
        labels, people = self.corpus.labels, self.corpus.people
        chosen = {name: self.having(name) & self.clean & among for name in self.by_set}
        return {
            name: calibrate(self.by_set[name][rows], labels[rows], people[rows], reference)
            for name, rows in chosen.items()
        }

    def apply(self, calibrations: dict[str, Calibration], rows: np.ndarray | bool = True) -> None:
        """Set the intervals of these clips."""
        self.plain, self.human = (
            ends or tuple(np.full_like(self.scores, np.nan) for _ in range(3)) for ends in (self.plain, self.human)
        )
        for name, calibration in calibrations.items():
            own = (np.array(self.present) == name) & rows
            for ends, human in ((self.plain, False), (self.human, True)):
                for target, values in zip(ends or (), calibration.apply(self.scores[own], human), strict=True):
                    target[own] = values

    def cross_calibrate(self, parts: np.ndarray, references: dict[int, np.ndarray]) -> None:
        """Give each part intervals from the other parts, so that nobody judges a calibration that they shaped."""
        for part in np.unique(parts):
            self.apply(self.calibrations(references[part], parts != part), parts == part)
