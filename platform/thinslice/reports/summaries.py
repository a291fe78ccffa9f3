"""What `check` says of a corpus, and `score` of answers or comparisons."""

from collections import Counter
from typing import TypedDict

import numpy as np

from thinslice.analysis.reliability import cronbach_alpha, icc, item_rest_correlations, stack_ratings
from thinslice.config.recipe import Data
from thinslice.corpus.answers import Answers, clip_of
from thinslice.corpus.cells import RESERVED
from thinslice.corpus.clips import Corpus, Trait
from thinslice.corpus.pairs import split_half_reliability
from thinslice.corpus.raters import doubtful_raters
from thinslice.corpus.ratings import Collected
from thinslice.corpus.splits import people_on_two_sides, plan_splits
from thinslice.errors import InputError
from thinslice.progress import count, some
from thinslice.store.dataset import require_found

SIDES = ("train", "validation", "test")
FIGURES = {"mean": np.mean, "spread": np.std, "lowest": np.min, "highest": np.max}


class Checked(TypedDict):
    clips: int
    people: int | None
    raters: int
    transcripts: int
    traits: dict[str, dict[str, str | float]]  # by column: `head`, `labels`, `mean`, `spread`, `lowest`, `highest`
    groups: dict[str, dict[str, int]]
    splits: dict[str, dict[str, int]]
    errors: list[str]  # they would stop `train`
    warnings: list[str]
    covariates: list[str]  # columns of numbers about the people, self-reports included
    reading: list[str]  # what was taken for what, with the first row worked through


class Reliability(TypedDict):
    alpha: float
    ICC_one_rater: float
    ICC_all_raters: float
    unscored: int  # rows
    against_scale: list[str]  # items whose correlation with the rest is negative


class Agreement(TypedDict):
    comparisons: int
    ties: int
    split_half: float  # the labels' reliability


class Reliabilities(TypedDict):
    rows: int
    clips: int
    raters: int
    traits: dict[str, Reliability | Agreement]  # of answers, or of comparisons
    notes: list[str]  # what was left out or is doubtful
    reading: list[str]  # what was taken for what, with the first row worked through


def summarise(corpus: Corpus, data: Data) -> Checked:
    errors, warnings, splits = corpus.errors, corpus.warnings, []
    for step in (lambda: require_found(corpus, data.max_rejected), lambda: plan_splits(corpus, data.folds)):
        try:
            splits = step() or []
        except InputError as error:
            errors.append(str(error))
    if shared := people_on_two_sides(corpus):
        warnings.append(f"Your split puts {count(len(shared), 'person', 'people')} on two sides: {some(shared)}.")
    return Checked(
        clips=len(corpus.clips),
        people=len(np.unique(corpus.people)) if corpus.has_people else None,
        raters=len({rater for given in corpus.ratings for rater in given if rater}),
        transcripts=sum(bool(clip.transcript) for clip in corpus.clips),
        traits={own.column: _spread(own, labels) for own, labels in zip(corpus.traits, corpus.labels.T, strict=True)},
        groups={column: dict(sorted(Counter(values).items())) for column, values in corpus.groups.items()},
        splits={split.name: {side: len(getattr(split, side)) for side in SIDES} for split in splits},
        errors=errors,
        warnings=warnings,
        covariates=list(corpus.covariates),
        reading=corpus.reading,
    )


def _spread(trait: Trait, labels: np.ndarray) -> dict[str, str | float]:
    values = trait.on_scale(labels[~np.isnan(labels)])
    figures = {name: round(float(figure(values)), 6) for name, figure in FIGURES.items() if len(values)}  # type: ignore[operator]
    return {"head": trait.head, "labels": len(values), **figures}


def summarise_ratings(found: Collected) -> Reliabilities:
    rows, kept = [row for sheet in found.sheets for _, row in sheet.rows], found.sheets[0]
    raters = {row["rater"] for row in rows if row.get("rater")}.union(
        *(own.raters for own in found.comparisons.values())
    )
    others = [title for column, title in kept.titles.items() if column not in (*kept.computed, *RESERVED)]
    by_clip: dict[tuple[str, ...], dict[str, np.ndarray]] = {}
    for row in (row for row in rows if row.get("file")):
        scores = [float(cell) for column, cell in row.items() if column in kept.computed]
        by_clip.setdefault(clip_of(row), {})[row.get("rater", "")] = np.array(scores)
    ratings = list(by_clip.values())
    pairs = {
        trait: Agreement(
            comparisons=len(own.wins), ties=int((own.wins == 0.5).sum()), split_half=split_half_reliability(own)
        )
        for trait, own in found.comparisons.items()
    }
    return Reliabilities(
        rows=len(rows),
        clips=len({row["file"] for row in rows if row.get("file")}),
        raters=len(raters),
        traits=dict(_reliabilities(found.answers, ratings) if found.answers else pairs),
        notes=found.warnings + doubtful_raters(ratings, found.raw_answers()),
        reading=found.reading + ([f"Kept as they are, and not scored: {', '.join(others)}."] if others else []),
    )


def _reliabilities(answers: Answers, ratings: list[dict[str, np.ndarray]]) -> dict[str, Reliability]:
    stacked, found = stack_ratings(ratings) if ratings else None, {}
    for position, (trait, items) in enumerate(answers.items.items()):
        single, mean = icc(stacked[0][:, :, position], stacked[1]) if stacked else (np.nan, np.nan)
        correlations = item_rest_correlations(items) if items.shape[1] > 1 else [0]
        found[trait] = Reliability(
            alpha=cronbach_alpha(items),
            ICC_one_rater=single,
            ICC_all_raters=mean,
            unscored=int(np.isnan(answers.scores[trait]).sum()),
            against_scale=[title for title, r in zip(answers.titles[trait], correlations, strict=True) if r < 0],
        )
    return found
