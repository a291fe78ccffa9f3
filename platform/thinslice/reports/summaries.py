"""What `check` says of a corpus, and `score` of a questionnaire's traits."""

from collections import Counter
from typing import TypedDict

import numpy as np

from thinslice.analysis.reliability import cronbach_alpha, icc, item_rest_correlations, stack_ratings
from thinslice.config.recipe import Data
from thinslice.corpus.answers import Answers, clip_of
from thinslice.corpus.clips import Corpus, Trait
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


class Reliability(TypedDict):
    alpha: float
    ICC_one_rater: float
    ICC_all_raters: float
    unscored: int  # rows
    against_scale: list[str]  # items whose correlation with the rest is negative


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
    )


def _spread(trait: Trait, labels: np.ndarray) -> dict[str, str | float]:
    values = trait.on_scale(labels[~np.isnan(labels)])
    figures = {name: round(float(figure(values)), 6) for name, figure in FIGURES.items() if len(values)}  # type: ignore[operator]
    return {"head": trait.head, "labels": len(values), **figures}


def reliabilities(answers: Answers) -> dict[str, Reliability]:
    by_clip: dict[tuple[str, ...], dict[str, np.ndarray]] = {}
    for row, scores in zip(answers.rows, np.column_stack(list(answers.scores.values())), strict=True):
        if row.get("file"):
            by_clip.setdefault(clip_of(row), {})[row.get("rater", "")] = scores
    stacked, found = stack_ratings(list(by_clip.values())) if by_clip else None, {}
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
