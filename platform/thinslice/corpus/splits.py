"""Which people are for training, validation and the test.

A person's side follows from a hash of their name alone, so it stays put as the corpus grows.
"""

import hashlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from thinslice.corpus.clips import Corpus, identity
from thinslice.errors import InputError
from thinslice.progress import count

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.2  # of those who are not tested
MIN_PEOPLE = 10
MIN_SIDE = 2  # people; a side that the hashes leave smaller is filled up
FEW_PEOPLE = 1000  # below this, one held-out split is mostly noise
AUTO_FOLDS = 5


@dataclass(frozen=True)
class Split:
    """Positions of clips. A model fits `train`, chooses its epoch on `validation`, and is judged on `test`."""

    name: str
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


def plan_splits(corpus: Corpus, folds: int | Literal["auto"]) -> list[Split]:
    """One split for each fold, then the one named `final`, whose model is kept."""
    given = np.array([clip.split for clip in corpus.clips])
    people = len(set(corpus.people))
    if people < MIN_PEOPLE:
        raise InputError(f"Too few people to split: there are {people} with usable clips, and {MIN_PEOPLE} are needed.")
    if folds == "auto":
        folds = AUTO_FOLDS if people < FEW_PEOPLE and not given.any() else 0
    if folds > people / MIN_SIDE:
        raise InputError(f"{count(people, 'person', 'people')} are too few for {folds} folds.")
    if given.any() and not (given == "train").any():
        raise InputError("The `split` column marks no usable clip as train.")
    tested, chosen = _draws(corpus, "test"), _draws(corpus, "validation")
    test, validation = given == "test", given == "validation"

    def split(name: str, pool: np.ndarray, test: np.ndarray, validation: np.ndarray) -> Split:
        validation = validation if validation.any() else _lowest(chosen, pool, VALIDATION_SHARE)
        if (pool & ~validation).sum() < 2:
            remedy = " Use more folds, or --folds 0." if folds else ""
            raise InputError(f"Too few people to split: nobody is left to train on.{remedy}")
        return Split(name, *map(np.flatnonzero, (pool & ~validation, validation, test)))

    nobody = np.zeros(len(given), dtype=bool)
    held = [~test & (np.floor(tested * folds) == fold) for fold in range(folds)]
    splits = [split(f"fold-{n}", ~test & ~fold, fold, nobody) for n, fold in enumerate(held, 1) if fold.any()]
    if not folds and not test.any():
        # A table with only train and validation keeps its validation clips as they are.
        test = _lowest(tested, ~validation, TEST_SHARE)
    return [*splits, split("final", ~test, test, validation)]


def _draws(corpus: Corpus, purpose: str) -> np.ndarray:
    """For each clip, a number from 0 to 1 that depends on its person alone."""
    hashes = (hashlib.sha256(f"{purpose} {identity(clip)}".encode()).digest() for clip in corpus.clips)
    return np.array([int.from_bytes(value[:6]) / 2**48 for value in hashes])


def _lowest(draws: np.ndarray, pool: np.ndarray, share: float) -> np.ndarray:
    return pool & ((draws < share) | np.isin(draws, np.unique(draws[pool])[:MIN_SIDE]))


def people_on_two_sides(corpus: Corpus) -> list[str]:
    """The people whom the user's own `split` column puts on more than one side."""
    sides: dict[str, set[str]] = {}
    for clip in corpus.clips:
        sides.setdefault(identity(clip), set()).add(clip.split)
    return sorted(person for person, names in sides.items() if len(names) > 1)
