"""Raters' answers, as rows, sheets or files, to keyed items."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thinslice import files
from thinslice.config.questionnaire import Questionnaire, load_questionnaire
from thinslice.corpus import likert
from thinslice.corpus.cells import CLIP_COLUMNS, READERS, RESERVED
from thinslice.corpus.clips import Clip
from thinslice.corpus.export import PATH_COLUMNS
from thinslice.corpus.grids import SUFFIXES, TableSource, is_frame, place_of
from thinslice.corpus.items import is_marked_reversed, match_items, numbered
from thinslice.corpus.keying import reversed_already
from thinslice.corpus.layouts import is_sspnet, sspnet_clips
from thinslice.corpus.paths import Finder, is_url
from thinslice.corpus.reading import shortened
from thinslice.corpus.tables import Sheet, column_names, left_out_notes, plain, read_sheets, unify_raters
from thinslice.errors import InputError
from thinslice.progress import some

SSPNET_ANSWERS = "BFI_Item_Answers"


@dataclass
class Answers:
    rows: list[dict[str, str]]  # the cells that are not answers, by title; `file` and `audio` as places
    items: dict[str, np.ndarray]  # for each trait, (rows, items) from 0 to 1, with reversed items turned round
    titles: dict[str, list[str]]  # of each trait's items
    sources: list[str]
    notes: list[str]  # what was left out, or read otherwise than the key says

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """Each trait's mean over its items, in the rows that answer more than half of them."""
        masked = {trait: np.ma.masked_invalid(items) for trait, items in self.items.items()}
        return {
            t: np.where(own.count(1) > own.shape[1] / 2, own.mean(1).filled(np.nan), np.nan)
            for t, own in masked.items()
        }

    def table(self, place: str) -> list[dict[str, str | float]]:
        """To be saved at a `place`. A file beside or below it is named from there, so that both can be moved."""
        folder = f"{posixpath.dirname(place)}/" if place else ""
        return [
            {column: cell.removeprefix(folder) if column in PATH_COLUMNS else cell for column, cell in row.items()}
            | {trait: float(values[position]) for trait, values in self.scores.items()}
            for position, row in enumerate(self.rows)
        ]


def read_answers(given: Sequence[TableSource], questionnaires: Sequence[str], recoded: bool | None = None) -> Answers:
    """`recoded` says whether the reverse-keyed items were reversed already; by default the answers must show it."""
    named = [name.rpartition(":")[::2] if ":" in name.removeprefix("s3:") else (name, None) for name in questionnaires]
    keys = [(load_questionnaire(name), name, prefix) for name, prefix in named]
    traits = [trait for key, _, _ in keys for trait in key.traits]
    if len(set(traits)) < len(traits):
        raise InputError("Two of the questionnaires score the same trait. Score them one at a time.")
    tables = [table for one in given for table in ([one] if is_frame(one) else _tables(place_of(one)))]
    sources = list(map(place_of, tables))
    headers = {plain(item) for key, _, _ in keys for trait in key.traits for item, _ in key.items(trait)}

    def is_header(row: list[str]) -> bool:
        columns = column_names(row)
        return (
            "file" in columns
            or bool({c for c in columns if not c.isdigit()} & headers)
            or any(len(group) >= 4 and "1" in group for group in numbered(columns).values())
        )

    sheets = [
        (place_of(one), sheet) for one in tables for sheet in read_sheets(one, is_header, "the questionnaire's items")
    ]
    if not any(sheet.rows for _, sheet in sheets):
        raise InputError(f"{sources[0]} has a header but no answers.")
    answers = Answers([], {}, {}, sources, left_out_notes([sheet for _, sheet in sheets]))
    faults: list[str] = []
    used: list[set[str]] = [set(map(plain, traits)) for _ in sheets]
    for key, name, choice in keys:
        matched = [_match(sheet, key, name, choice, taken) for (_, sheet), taken in zip(sheets, used, strict=True)]
        _read_items(answers, [sheet for _, sheet in sheets], key, matched, faults, recoded)
    for (source, sheet), taken in zip(sheets, used, strict=True):
        answers.rows += _descriptions(source, sheet, taken, faults, several=len(sheets) > 1)
    unify_raters(answers.rows)
    faults += _faulty_rows(
        answers.rows, [f"{sheet.name}, row {number}" for _, sheet in sheets for number, _ in sheet.rows]
    )
    if faults:
        raise InputError("\n  ".join(["Some answers cannot be read:", *shortened(faults)]))
    return answers


def _match(sheet: Sheet, key: Questionnaire, name: str, choice: str | None, taken: set[str]) -> dict[str, str]:
    try:
        columns = match_items(key, name, choice, [column for column in sheet.titles if column not in taken])
    except InputError as error:
        raise InputError(f"{sheet.name}: {error}") from None
    taken.update(columns.values())
    return columns


def clip_of(row: dict[str, str]) -> tuple[str, ...]:
    return tuple(row.get(column, "") for column in CLIP_COLUMNS)


def _faulty_rows(rows: list[dict[str, str]], places: list[str]) -> list[str]:
    """Rows that would spoil the reliabilities: those of no clip, and a rater's second for one clip."""
    if not any(row.get("file") for row in rows):
        return []
    faults = []
    first: dict[tuple[str, ...], str] = {}
    for row, place in zip(rows, places, strict=True):
        if not row.get("file"):
            faults.append(f"{place}: it names no `file`, though other rows do.")
        elif (earlier := first.setdefault((*clip_of(row), row.get("rater", "")), place)) != place:
            remedy = "keep one" if row.get("rater") else "if two people rated it, add a `rater` column"
            faults.append(f"{place}: {posixpath.basename(row['file'])} is rated in {earlier} too; {remedy}.")
    return faults


def _tables(place: str) -> list[str]:
    if not files.is_folder(place):
        return [place]
    folder = f"{place}/{SSPNET_ANSWERS}" if is_sspnet(place) else place
    tables = [table for table in files.listing(folder) if table.lower().endswith(SUFFIXES) and "/~$" not in table]
    if not tables:
        raise InputError(f"The folder {place} holds no table of answers.")
    return tables


def _read_items(
    answers: Answers,
    sheets: list[Sheet],
    key: Questionnaire,
    matched: list[dict[str, str]],
    faults: list[str],
    recoded: bool | None,
) -> None:
    """Add one questionnaire's traits to the `answers`. `matched` has each sheet's column for each item."""
    names = list(matched[0])
    grids = [
        [[row[columns[item]] for item in names] for _, row in sheet.rows]
        for sheet, columns in zip(sheets, matched, strict=True)
    ]
    reading = likert.read_answers(Counter(cell for grid in grids for row in grid for cell in row), key)
    answers.notes += reading.notes
    for sheet, columns, grid in zip(sheets, matched, grids, strict=True):
        items = set(columns.values())
        faults += [
            f"{sheet.name}, row {number}, column '{sheet.titles[column]}': {reading.faults[cell]}."
            for number, row in (sheet.rows if reading.faults else ())
            for column, cell in row.items()
            if column in items and cell in reading.faults
        ]
        faults += _zero_based(sheet, grid, reading, key) if reading.zeros else []
    values = np.array([[reading.values.get(cell, np.nan) for cell in row] for grid in grids for row in grid])
    raw = {trait: values[:, [names.index(item) for item, _ in key.items(trait)]] for trait in key.traits}
    reverse = {trait: np.array([turned for _, turned in key.items(trait)]) for trait in key.traits}
    marked = [sheets[0].titles[column] for column in matched[0].values() if is_marked_reversed(column)]
    if recoded is None and not faults and reversed_already(raw, reverse, marked if len(marked) < len(names) else []):
        answers.notes.append(f"The answers show that {some(marked, 3)} were reversed already, so they were left so.")
        recoded = True
    for trait in key.traits:
        answers.items[trait] = np.where(reverse[trait] & (not recoded), 1 - raw[trait], raw[trait])
        answers.titles[trait] = [sheets[0].titles[matched[0][item]] for item, _ in key.items(trait)]


def _zero_based(sheet: Sheet, grid: list[list[str]], reading: likert.Reading, key: Questionnaire) -> list[str]:
    """0 is the usual code for no answer. But where nobody chose the highest point, the scale may start at 0."""
    by_rater: dict[str, list[str]] = {}
    for (_, row), cells in zip(sheet.rows, grid, strict=True):
        by_rater.setdefault(row.get("rater", ""), []).extend(cells)
    faults, top = [], {cell for cell, value in reading.values.items() if value == 1}
    for rater, cells in by_rater.items():
        zeros = sum(cell in reading.zeros for cell in cells)
        often = zeros > max(2, 0.05 * len(cells)) and top.isdisjoint(cells)
        if 0 < zeros < len(cells) and (often or not top):
            faults.append(
                f"{sheet.name}: the answers{f' of {rater}' if rater else ''} seem to run from 0 to {key.high - 1}, "
                f"not from 1 to {key.high}. Add 1 to each or, if 0 means no answer, leave those cells empty."
            )
    return faults


def _descriptions(source: str, sheet: Sheet, used: set[str], faults: list[str], several: bool) -> list[dict[str, str]]:
    folder = posixpath.dirname(source)
    root = posixpath.dirname(folder)
    others = [column for column in sheet.titles if column not in used]
    rows = [
        {sheet.titles[column] if column not in RESERVED else column: row[column] for column in others}
        for _, row in sheet.rows
    ]
    if folder.endswith(f"/{SSPNET_ANSWERS}") and is_sspnet(root):  # its first header cell is the rater's name
        clips, first = sspnet_clips(root), sheet.titles[others[0]]
        rows, folder = [{**clips.get(row[first], {"file": row[first]}), "rater": first} for row in rows], root
    finder = Finder(folder)
    for (number, _), row in zip(sheet.rows, rows, strict=True):
        if several and not row.get("rater"):
            row["rater"] = sheet.name
        own_track = row.get("audio", "") and Clip("", audio=READERS["audio"](row["audio"])).audio_file == ""
        for column in ("file", *(() if own_track else ("audio",))):
            if is_url(url := row.get(column, "")):
                row[column], problem = finder.find(url)
                faults += [f"{sheet.name}, row {number}, {url}: {problem}."] if problem else []
            elif row.get(column):
                row[column] = files.absolute(row[column].replace("\\", "/"), folder)
    return rows
