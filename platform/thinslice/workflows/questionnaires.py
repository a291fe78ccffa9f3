"""`score`: raters' questionnaire answers to a corpus table."""

import os
import posixpath
from collections.abc import Sequence
from typing import Any

import numpy as np

from thinslice import files
from thinslice.corpus.answers import Answers, clip_of, read_answers
from thinslice.corpus.export import PATH_COLUMNS, check_destination, write_table
from thinslice.errors import InputError
from thinslice.evaluation.metrics import average
from thinslice.evaluation.reliability import cronbach_alpha, icc, item_rest_correlations, stack_ratings
from thinslice.files import Place

LEAST_ANSWERED = 0.5  # a trait needs more than this share of its items


def score(
    answers: Place | Sequence[Place],
    *,
    questionnaire: str | Sequence[str],
    out: Place | None = None,
    reversed: str | None = None,
) -> dict[str, Any]:
    """Write one row for each clip and rater, with each trait from 0 to 1, and say how reliable the traits are."""
    paths = [os.fspath(path) for path in ([answers] if isinstance(answers, str | os.PathLike) else answers)]
    names = questionnaire.split(",") if isinstance(questionnaire, str) else questionnaire
    if reversed not in (None, "raw", "recoded"):
        raise InputError(f"`reversed` must be raw or recoded, not '{reversed}'.")
    read = read_answers(paths, [name.strip() for name in names], None if reversed is None else reversed == "recoded")
    target = files.absolute(out) if out else ""
    scores = {
        trait: np.where((~np.isnan(items)).mean(1) > LEAST_ANSWERED, average(items), np.nan)
        for trait, items in read.items.items()
    }
    table = [
        {column: _relative(cell, target) if column in PATH_COLUMNS else cell for column, cell in row.items()}
        | {trait: float(values[position]) for trait, values in scores.items()}
        for position, row in enumerate(read.rows)
    ]
    if target:
        check_destination(target, read.sources)
        write_table(target, table)
    agreement = _agreement(read, np.stack(list(scores.values()), axis=1))
    traits = {}
    for t, (trait, items) in enumerate(read.items.items()):
        against = [
            title
            for title, r in zip(
                read.titles[trait], item_rest_correlations(items) if items.shape[1] > 1 else [0], strict=True
            )
            if r < 0
        ]
        single, mean = (np.nan, np.nan) if agreement is None else icc(agreement[0][:, :, t], agreement[1])
        traits[trait] = {
            "alpha": cronbach_alpha(items),
            "ICC_one_rater": single,
            "ICC_all_raters": mean,
            "unscored": int(np.isnan(scores[trait]).sum()),
            "against_scale": against,
        }
    return {
        "rows": len(table),
        "clips": len({row["file"] for row in read.rows if row.get("file")}),
        "raters": len({row["rater"] for row in read.rows if row.get("rater")}),
        "traits": traits,
        "notes": read.notes,
        "out": target or None,
    } | ({} if target else {"table": table})


def _relative(place: str, table: str) -> str:
    """A file beside or below the table is named from there, so that the two can be moved together."""
    folder = f"{posixpath.dirname(table)}/"
    return place.removeprefix(folder) if table else place


def _agreement(read: Answers, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    by_clip: dict[tuple[str, ...], dict[str, np.ndarray]] = {}
    for position, row in enumerate(read.rows):
        if row.get("file"):
            by_clip.setdefault(clip_of(row), {})[row.get("rater", "")] = scores[position]
    return stack_ratings(list(by_clip.values())) if by_clip else None
