"""Raters' answers to a questionnaire, to keyed items and a score for each trait."""

import dataclasses
import math
import posixpath
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from thinslice.config.questionnaire import Questionnaire, load_questionnaire
from thinslice.corpus import likert
from thinslice.corpus.cell_text import plain, with_code
from thinslice.corpus.cells import CLIP_COLUMNS
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.items import in_order, is_marked_reversed, listed_items, match_items, numbered
from thinslice.corpus.keying import reversed_already
from thinslice.corpus.tables import Row, Sheet, shortened
from thinslice.errors import InputError
from thinslice.progress import count, some


class Key(NamedTuple):
    questionnaire: Questionnaire
    name: str
    choice: str | None  # of its columns: a prefix or a range


@dataclass
class Answers:
    """The rows of all sheets, one after another."""

    items: dict[str, np.ndarray] = field(default_factory=dict)  # by trait: (rows, items) from 0 to 1, turned as keyed
    titles: dict[str, list[str]] = field(default_factory=dict)  # of each trait's items
    raw: list[np.ndarray] = field(default_factory=list)  # for each questionnaire, (rows, items) as they were answered
    notes: list[str] = field(default_factory=list)  # what was read otherwise than the key says
    reading: list[str] = field(default_factory=list)  # the first row, worked through

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        return {trait: _score(items) for trait, items in self.items.items()}


def _score(items: np.ndarray) -> np.ndarray:
    """The mean over the items, in the rows that answer more than half of them."""
    own = np.ma.masked_invalid(items)
    return np.where(own.count(1) > own.shape[1] / 2, own.mean(1).filled(np.nan), np.nan)


def keys_of(codebook: Codebook) -> list[Key]:
    """On the user's scale, and with their words."""
    if (codebook.items or codebook.reversed) and not codebook.questionnaire:
        raise InputError("--items and --reversed describe a questionnaire. Name it with --questionnaire.")
    keys = []
    for given in codebook.questionnaire:
        name, choice = given.rpartition(":")[::2] if ":" in given.removeprefix("s3:") else (given, None)
        key = load_questionnaire(name)
        if codebook.scale:
            (low, high), ends = codebook.scale, (key.low, key.high)
            words = {word: float(np.interp(value, ends, (low, high))) for word, value in key.words.items()}
            key = dataclasses.replace(key, low=low, high=high, words=words)
        keys.append(Key(key, name, choice))
    traits = [trait for key in keys for trait in key.questionnaire.traits]
    if len(set(traits)) < len(traits):
        raise InputError("Two of the questionnaires score the same trait. Score them one at a time.")
    return keys


def has_items(row: list[str], keys: list[Key]) -> bool:
    """Whether a row may be the header of these questionnaires' answers."""
    columns = [column for column in map(plain, row) if not column.isdigit()]
    named = {plain(item) for key in keys for item in in_order(key.questionnaire)}
    groups = numbered(list(map(plain, row)) if len(set(row)) == len(row) else columns).values()
    return not named.isdisjoint(columns) or any(len(group) >= 4 and "1" in group for group in groups)


def score_answers(sheets: list[Sheet], keys: list[Key], codebook: Codebook) -> Answers:
    """Replace the items of the `sheets` by a column for each trait, from 0 to 1."""
    answers, faults = Answers(), list[str]()
    traits = {plain(trait): trait for key in keys for trait in key.questionnaire.traits}
    matched = [_match(sheet, keys, codebook, set(traits)) for sheet in sheets]
    for number, key in enumerate(keys):
        _read_items(answers, sheets, key.questionnaire, [own[number] for own in matched], faults, codebook)
    if faults := faults + _faulty_rows(sheets):
        raise InputError("\n  ".join(["Some answers cannot be read:", *shortened(list(dict.fromkeys(faults)))]))
    scores = zip(*(own.tolist() for own in answers.scores.values()), strict=True)
    for sheet, own in zip(sheets, matched, strict=True):
        if replaced := [sheet.titles[trait] for trait in traits if trait in sheet.titles]:
            answers.notes.append(f"{sheet.name}: scored anew from the items: {', '.join(replaced)}.")
        gone = {*traits, *(column for columns in own for column in columns.values())}
        sheet.titles = {column: title for column, title in sheet.titles.items() if column not in gone}
        sheet.rows = [
            (
                number,
                {column: row[column] for column in sheet.titles}
                | dict(zip(traits, map(repr, next(scores)), strict=True)),
            )
            for number, row in sheet.rows
        ]
        sheet.titles, sheet.computed, sheet.turned = sheet.titles | traits, set(traits), sheet.turned - traits.keys()
    return answers


def _match(sheet: Sheet, keys: list[Key], codebook: Codebook, taken: set[str]) -> list[dict[str, str]]:
    """For each key, the column of each item."""
    wanted, found = [in_order(key.questionnaire) for key in keys], []
    try:
        if listed := listed_items(sheet, codebook.items):
            if len(listed) != sum(map(len, wanted)):
                names = " and ".join(key.name for key in keys)
                raise InputError(
                    f"--items names {count(len(listed), 'column')}, for {sum(map(len, wanted))} of {names}."
                )
            return [{item: listed.pop(0) for item in items} for items in wanted]
        for key in keys:
            found.append(match_items(*key, [column for column in sheet.titles if column not in taken]))
            taken.update(found[-1].values())
    except InputError as error:
        raise InputError(f"{sheet.name}: {error}") from None
    return found


def clip_of(row: Row) -> tuple[str, ...]:
    return tuple(row.get(column, "") for column in CLIP_COLUMNS)


def _faulty_rows(sheets: list[Sheet]) -> list[str]:
    """Rows that would spoil the reliabilities: those of no clip, and a rater's second for one clip."""
    rows = [(f"{sheet.name}, row {number}", row) for sheet in sheets for number, row in sheet.rows]
    faults, first = [], dict[tuple[str, ...], tuple[str, Row]]()
    for place, row in rows if any(row.get("file") for _, row in rows) else ():
        if not row.get("file"):
            faults.append(f"{place}: it names no `file`, though other rows do.")
        elif (earlier := first.setdefault((*clip_of(row), row.get("rater", "")), (place, row)))[1] is not row:
            remedy = (
                "keep one" if row.get("rater") else "if two people rated it, name their column: --columns rater=TITLE"
            )
            faults.append(f"{place}: {posixpath.basename(row['file'])} is rated in {earlier[0]} too; {remedy}.")
    return faults


def _read_items(
    answers: Answers,
    sheets: list[Sheet],
    key: Questionnaire,
    matched: list[dict[str, str]],
    faults: list[str],
    codebook: Codebook,
) -> None:
    """Add one questionnaire's traits to the `answers`. `matched` has each sheet's column for each item."""
    names = in_order(key)
    titles = {item: sheets[0].titles[column] for item, column in matched[0].items()}
    grids = [
        [[codebook.answer(with_code(row[columns[item]])) for item in names] for _, row in sheet.rows]
        for sheet, columns in zip(sheets, matched, strict=True)
    ]
    cells = Counter(cell for grid in grids for row in grid for cell in row)
    reading = likert.read_answers(cells, key, codebook, _first_code(sheets, matched))
    answers.notes += reading.notes
    for sheet, columns, grid in zip(sheets, matched, grids, strict=True):
        faults += [
            f"{sheet.name}, row {number}, column '{sheet.titles[columns[item]]}': {reading.faults[cell]}."
            for (number, _), row in zip(sheet.rows, grid, strict=True)
            for item, cell in zip(names, row if reading.faults else (), strict=False)
            if cell in reading.faults
        ]
        faults += _zero_based(sheet, grid, reading, key) if reading.zeros else []
    faults += [reading.misfit] if reading.misfit and not faults else []
    values = np.array([[reading.values.get(cell, np.nan) for cell in row] for grid in grids for row in grid])
    raw = {trait: values[:, [names.index(item) for item, _ in key.items(trait)]] for trait in key.traits}
    reverse = {trait: np.array([turned for _, turned in key.items(trait)]) for trait in key.traits}
    marked = [titles[item] for item, column in matched[0].items() if is_marked_reversed(column)]
    recoded = codebook.reversed == "recoded"
    if not (codebook.reversed or faults) and reversed_already(raw, reverse, marked if len(marked) < len(names) else []):
        answers.notes.append(f"The answers show that {some(marked, 3)} were reversed already, so they were left so.")
        recoded = True
    sheet, first = next(
        (sheet, dict(zip(names, grid[0], strict=True))) for sheet, grid in zip(sheets, grids, strict=True) if grid
    )
    answers.raw.append(values)
    answers.reading.append(f"{sheet.name}, row {sheet.rows[0][0]}, with each answer from 0 to 1:")
    for trait in key.traits:
        answers.items[trait] = np.where(reverse[trait] & (not recoded), 1 - raw[trait], raw[trait])
        answers.titles[trait] = [titles[item] for item, _ in key.items(trait)]
        steps = (
            f"{titles[item]} '{first[item]}'{' reversed' * (turned and not recoded)} = {_shown(value)}"
            for (item, turned), value in zip(key.items(trait), answers.items[trait][0], strict=True)
        )
        answers.reading.append(
            f"  {trait} = {_shown(_score(answers.items[trait][:1])[0])}, the mean of {', '.join(steps)}"
        )


def _shown(value: float) -> str:
    return "missing" if math.isnan(value) else f"{value:.3g}"


def _first_code(sheets: list[Sheet], matched: list[dict[str, str]]) -> int | None:
    codes = {
        next((sheet.first_codes[column] for column in columns.values() if column in sheet.first_codes), None)
        for sheet, columns in zip(sheets, matched, strict=True)
        if sheet.rows
    }
    if len(codes) > 1:
        raise InputError("These tables come from tools that code answers differently. Score them one at a time.")
    return codes.pop()


def _zero_based(sheet: Sheet, grid: list[list[str]], reading: likert.Reading, key: Questionnaire) -> list[str]:
    """0 is the usual code for no answer. But where nobody chose the highest point, the scale may start at 0."""
    by_rater: dict[str, list[str]] = {}
    for (_, row), cells in zip(sheet.rows, grid, strict=True):
        by_rater.setdefault(row.get("rater", ""), []).extend(cells)
    faults, top = [], {cell for cell, value in reading.values.items() if value == 1}
    remedy = "Add 1 to each of theirs" if top else f"If so, add --scale 0,{key.high - 1:g}"
    for rater, cells in by_rater.items():
        zeros = sum(cell in reading.zeros for cell in cells)
        often = zeros > max(2, 0.05 * len(cells)) and top.isdisjoint(cells)
        if 0 < zeros < len(cells) and (often or not top) and not reading.faults:
            faults.append(
                f"{sheet.name}: the answers{f' of {rater}' if rater and top else ''} seem to run from 0 to "
                f"{key.high - 1:g}, not from 1 to {key.high:g}. {remedy}. If 0 means no answer, add --missing=0."
            )
    return faults
