"""Comparisons of two clips, to a label for each clip (Bradley and Terry, 1952).

The first clip wins with the probability 1 / (1 + exp(θ₂ - θ₁)): logistic regression on a column for each clip. A tie
is half a win for each. A Gaussian prior keeps θ finite for a clip that never loses.
"""

import posixpath
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thinslice.corpus.cell_text import parts, plain, with_code
from thinslice.corpus.cells import CLIP_COLUMNS
from thinslice.corpus.clips import is_usual_trait
from thinslice.corpus.codebook import Codebook, comparable
from thinslice.corpus.labels import label_columns
from thinslice.corpus.people import merge_cells
from thinslice.corpus.surveys.reshaping import recording_columns
from thinslice.corpus.tables import MISSING, Row, Sheet, shortened
from thinslice.errors import InputError
from thinslice.progress import count

PRIOR_VARIANCE = 2.0  # of θ
HALVINGS = 10
FEWEST_RATERS = 6  # for the halves to be of raters, and not of single comparisons
TIES = {"tie", "tied", "draw", "equal", "same", "both", "neither", "="}
SIDES = [("first", "second"), ("left", "right"), ("a", "b"), ("1", "2")]
OF_BOTH = ("start", "end", "split", "language")  # where such a column names no side
CHOICES = ("choice", "winner", "chosen", "preferred", "selected")


class Comparisons(NamedTuple):
    clips: np.ndarray  # (comparisons, 2), as numbers
    wins: np.ndarray  # the first clip's share of each, from 0 to 1
    raters: np.ndarray


@dataclass
class Ranking:
    sheet: Sheet  # a row for each clip, with each trait from 0 to 1
    comparisons: dict[str, Comparisons]  # by trait


def pair_columns(sheet: Sheet, codebook: Codebook) -> tuple[str, str] | None:
    """Those that the user named, or else two columns of recordings in which the same clips stand."""
    if named := codebook.columns.keys() & {"first", "second"}:
        if len(named) == 1:
            raise InputError("A comparison has two clips. Name both columns: --columns first=TITLE,second=TITLE")
        return ("first", "second") if codebook.columns["first"] else None
    others = (*CHOICES, "audio", *map(plain, codebook.traits))
    columns = [column for column in recording_columns(sheet) if column not in others and not is_usual_trait(column)]
    if {"winner", "loser"} <= sheet.titles.keys() and "loser" in columns[:1]:
        return "winner", "loser"
    if len(columns) < 2 or set(sheet.cells(columns[0])).isdisjoint(filter(None, sheet.cells(columns[1]))):
        return None
    return None if sheet.cells(columns[0]) == sheet.cells(columns[1]) else (columns[0], columns[1])


def rank(sheets: list[Sheet], codebook: Codebook) -> Ranking:
    """Of `sheets` that each have their `pair_columns`."""
    clips: dict[tuple[str, ...], tuple[int, Row]] = {}
    numbers: dict[tuple[str, ...], int] = {}
    given: dict[str, list[tuple[int, int, float, str]]] = {}
    faults, reading, unused = [], list[str](), list[str]()
    for sheet in sheets:
        pair = pair_columns(sheet, codebook)
        if not pair:
            raise InputError(f"{sheet.name} has no comparisons, as the other tables do. Score it by itself.")
        choices, sides = _choice_columns(sheet, codebook, pair), _side_columns(sheet, pair)
        outcomes = {column: _outcomes(sheet, column, pair, codebook) for column in choices}
        used = {*choices, *sheet.metadata, "rater", "trait", *(own for side in sides for own in side.values())}
        unused += [title for column, title in sheet.titles.items() if column not in used]
        for row_number, row in sheet.rows:
            described = [{name: row[column] for name, column in side.items()} for side in sides]
            keys = [tuple(own.get(column, "") for column in CLIP_COLUMNS) for own in described]
            if not all(own["file"] for own in described) or keys[0] == keys[1]:
                sheet.left_out.append((row_number, "it does not compare two different clips"))
                continue
            for column, trait in choices.items():
                cell = codebook.answer(with_code(row[column]))
                win = _win(cell, [own["file"] for own in described], outcomes[column])
                if win is None and cell.casefold() not in MISSING:
                    faults.append(
                        f"{sheet.name}, row {row_number}, column '{sheet.titles[column]}': '{cell}' names neither "
                        "clip. Give the codes with --outcomes FIRST,SECOND or FIRST,TIE,SECOND, or add --missing."
                    )
                elif win is not None:
                    for key, own in zip(keys, described, strict=True):
                        known = clips.setdefault(key, (row_number, own))[1]
                        merge_cells(known, own, f"{sheet.name}, row {row_number}", f"an earlier row of {own['file']}")
                    first, second = (numbers.setdefault(key, len(numbers)) for key in keys)
                    name, win = trait or row["trait"], 1 - win if column in sheet.turned else win
                    given.setdefault(name, []).append((first, second, win, row.get("rater", sheet.name)))
                    reading = reading or [_first_row_example(sheet, row_number, described, name, cell, win)]
    if faults or not given:
        raise InputError(
            "\n  ".join(["The comparisons cannot be read:", *shortened(faults or ["None has an outcome."])])
        )
    comparisons = {
        trait: Comparisons(np.array([first, second]).T, np.array(wins), np.array(raters))
        for trait, own in given.items()
        for first, second, wins, raters in [zip(*own, strict=True)]
    }
    labels = {trait: _labels(trait, own, len(clips)).tolist() for trait, own in comparisons.items()}
    rows = (
        (at, row | {trait: repr(own[n]) for trait, own in labels.items()}) for n, (at, row) in enumerate(clips.values())
    )
    ranked = Sheet.of(sheets[0].name, rows)
    ranked.computed, ranked.reading = set(map(plain, labels)), reading
    ranked.reading += [f"Columns that are not used: {', '.join(dict.fromkeys(unused))}."] if unused else []
    return Ranking(ranked, comparisons)


def _first_row_example(sheet: Sheet, row_number: int, clips: list[Row], trait: str, cell: str, win: float) -> str:
    first, second = (posixpath.basename(own["file"]) for own in clips)
    outcome = f"{first} wins {win:g} and {second} wins {1 - win:g}"
    return (
        f"Read as comparisons of two clips. {sheet.name}, row {row_number}: on {trait}, '{cell}' means that {outcome}."
    )


def _choice_columns(sheet: Sheet, codebook: Codebook, pair: tuple[str, str]) -> dict[str, str]:
    """The trait of each column of outcomes; nothing where each row names its own."""
    choice = "winner" if pair[0] == "winner" else next((own for own in CHOICES if own in sheet.titles), "")
    if choice and "trait" in sheet.titles and all(sheet.cells("trait")):
        spellings: dict[str, str] = {}
        for _, row in sheet.rows:
            row["trait"] = spellings.setdefault(plain(row["trait"]), row["trait"])
        return {choice: ""}
    if choice and len(codebook.traits) == 1 and not sheet.find(codebook.traits[0]):
        return {choice: codebook.traits[0]}
    if columns := label_columns([sheet], codebook):
        return {column: sheet.titles[column] for column in columns}
    raise InputError(
        f"{sheet.name} compares pairs of clips, but on no known trait. Name the column of outcomes and its trait: "
        "--columns choice=TITLE --traits warmth. If a column names each row's trait, add --columns trait=TITLE"
    )


def _side_columns(sheet: Sheet, pair: tuple[str, str]) -> list[dict[str, str]]:
    """For each side, its columns by role: `person_a` goes with `file_a`, and `person` with `file`."""
    words = [
        set(plain(sheet.titles[column]).replace("1", "_1").replace("2", "_2").split("_")) - {""} for column in pair
    ]
    sides = []
    for column, own, other in zip(pair, words, words[::-1], strict=True):
        marks = [f"{{}}{gap}{mark}" for mark in own - other for gap in ("_", "")] + [
            f"{mark}_{{}}" for mark in own - other
        ]
        marks += ["{}"] if own == {"file"} else []
        names = (*CLIP_COLUMNS[1:], "person", "split", "language", "transcript")
        found = {name: mark.format(name) for name in names for mark in marks if mark.format(name) in sheet.titles}
        sides.append({"file": column} | found)
    for name in (name for name in OF_BOTH if name in sheet.titles and all(name not in side for side in sides)):
        sides = [side | {name: name} for side in sides]
    shared = sides[0].keys() & sides[1].keys()
    return [{name: column for name, column in side.items() if name in shared or name == "person"} for side in sides]


def _outcomes(sheet: Sheet, column: str, pair: tuple[str, str], codebook: Codebook) -> dict[str, float]:
    """The first clip's share of the win, by code. Numbers other than 1 and 2 mean different things in each study."""
    if codebook.outcomes:
        return dict(
            zip(map(comparable, codebook.outcomes), np.linspace(1, 0, len(codebook.outcomes)).tolist(), strict=True)
        )
    titles = [plain(sheet.titles[own]) for own in pair]
    numbers = {comparable(cell) for cell in map(codebook.answer, sheet.cells(column)) if cell.lstrip("-").isdigit()}
    outcomes = dict.fromkeys(TIES, 0.5) | {titles[0]: 1.0, titles[1]: 0.0}
    for first, second in (
        SIDES if numbers in (set(), {"1.0", "2.0"}) and column not in sheet.first_codes else SIDES[:-1]
    ):
        is_swapped = second in titles[0].split("_") and first in titles[1].split("_")
        outcomes |= {comparable(first): float(not is_swapped), comparable(second): float(is_swapped)}
    return outcomes


def _win(cell: str, names: list[str], outcomes: dict[str, float]) -> float | None:
    for form in (str, posixpath.basename, lambda name: posixpath.splitext(posixpath.basename(name))[0]):
        fits = [form(name).casefold() == cell.casefold() for name in names]
        if sum(fits) == 1 and comparable(cell) not in outcomes:
            return float(fits[0])
    return next((outcomes[key] for key in map(comparable, (cell, *parts(cell)[::-1])) if key in outcomes), None)


def strengths(own: Comparisons, clips: int, among: np.ndarray | slice = slice(None)) -> np.ndarray:
    """θ of so many `clips`, from the comparisons `among` these; NaN for a clip that is in none."""
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    pairs, wins = np.tile(own.clips[among], (2, 1)), own.wins[among]
    design = csr_array(
        (np.tile([1.0, -1.0], len(pairs)), pairs.ravel(), np.arange(0, pairs.size + 1, 2)), (len(pairs), clips)
    )
    model = LogisticRegression(alpha=1 / PRIOR_VARIANCE, fit_intercept=False, tol=1e-8, max_iter=2000)
    model.fit(design, np.repeat([1, 0], len(wins)), sample_weight=np.concatenate([wins, 1 - wins]))
    return np.where(np.isin(np.arange(clips), pairs), model.coef_[0], np.nan)


def _labels(trait: str, own: Comparisons, clips: int) -> np.ndarray:
    """θ, with the average clip at 0.5 and the farthest at 0 or 1."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    component = connected_components(coo_array((np.ones(len(own.wins)), own.clips.T), (clips, clips)), directed=False)[
        1
    ]
    if (sets := len(set(component[own.clips[:, 0]]))) > 1:
        raise InputError(
            f"On {trait}, the clips fall into {count(sets, 'set')} that are never compared with each other, so they "
            "cannot be put on one scale. Add comparisons between the sets."
        )
    values = strengths(own, clips)
    return 0.5 + values / max(2 * np.nanmax(abs(values)), 1e-9)


def split_half_reliability(own: Comparisons) -> float:
    """The r between θ from two random halves, stepped up to the whole: 2r / (1 + r) (Spearman and Brown, 1910)."""
    random, raters, found = np.random.default_rng(0), np.unique(own.raters, return_inverse=True)[1], []
    units = raters if raters.max() + 1 >= FEWEST_RATERS else np.arange(len(raters))
    for _ in range(HALVINGS if units.max() else 0):
        is_first = (random.permutation(units.max() + 1) % 2 == 0)[units]
        halves = np.array([strengths(own, own.clips.max() + 1, among) for among in (is_first, ~is_first)])
        both = halves[:, ~np.isnan(halves).any(0)]
        found += [np.corrcoef(both)[0, 1]] if both.shape[1] > 2 and both.std(1).all() else []
    return float(2 * (r := max(0.0, np.mean(found))) / (1 + r)) if found else np.nan
