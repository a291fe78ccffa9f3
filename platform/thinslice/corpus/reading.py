"""Sheets to a corpus: one clip for each rated passage, and every problem found on the way."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from thinslice import files
from thinslice.config.reading import nearest
from thinslice.corpus.cell_text import cell_text
from thinslice.corpus.cells import CLIP_COLUMNS, RESERVED, read_description
from thinslice.corpus.checks import check_clips, check_columns, check_raters, misspelt_choices, unread_passages
from thinslice.corpus.clips import BIG_FIVE, Clip, Corpus, Trait, person_id
from thinslice.corpus.grids import TableSource, frame_cells, is_frame, place_of
from thinslice.corpus.layouts import read_folder
from thinslice.corpus.paths import Finder
from thinslice.corpus.tables import Sheet, column_names, left_out_notes, number, plain, read_sheets, unify_raters
from thinslice.errors import InputError
from thinslice.progress import some

SPELLINGS = {"extroversion": "extraversion", "openness_to_experience": "openness"}
OUTPUT_COLUMNS = ("problem", "note", "clip", "leak")
MAX_GROUPS = 30
MAX_LISTED = 10

Scale = tuple[float, float]


@dataclass
class _Entry:
    """All the rows about one clip."""

    description: dict[str, Any]
    others: dict[str, str] = field(default_factory=dict)
    ratings: dict[str, list[float]] = field(default_factory=dict)
    varying: set[str] = field(default_factory=set)  # other columns whose value differs between the rows
    rows: list[tuple[int, dict[str, str]]] = field(default_factory=list)


def read_corpus(
    source: TableSource,
    traits: Sequence[str] = (),
    scale: Scale | None = None,
    *,
    labelled: bool = True,
    known: Sequence[str] = (),
) -> Corpus:
    """Read a table or a known folder. Problems in its rows are listed in the result, not raised.

    `known` names traits that are read where the table has them.
    """
    place, traits = place_of(source), traits.split(",") if isinstance(traits, str) else traits
    if scale is not None and np.shape(scale) != (2,):
        raise InputError(f"The scale must be a pair, such as (1, 5), not {scale!r}.")
    if not is_frame(source) and not files.exists(place):
        raise InputError(f"There is no table or folder {place}.")
    if not is_frame(source) and files.is_folder(place):
        sheets, folder, scale = read_folder(place), place, None
    else:
        sheets = read_sheets(source, lambda row: "file" in column_names(row), "a `file` column")
        folder = posixpath.dirname(place)
    titles = {column: title for sheet in sheets for column, title in sheet.titles.items()}
    columns = (
        _trait_columns(titles, [*traits, *(name for name in known if name in titles)], scale or (0.0, 1.0))
        if labelled
        else {}
    )
    finder = Finder(folder)
    unify_raters(row for sheet in sheets for _, row in sheet.rows)
    entries, faults, repeated = _gather(sheets, columns, finder)
    if not entries and not faults:
        raise InputError(f"{place} has a header but no rows.")
    originals = frame_cells(source) if is_frame(source) and not labelled else []
    cells = [{} if labelled else _other_cells(entry, titles, originals) for entry in entries]
    corpus = Corpus(
        source=place,
        clips=[
            Clip.described(**entry.description, cells=own, row=entry.rows[0][0])
            for entry, own in zip(entries, cells, strict=True)
        ],
        traits=list(columns.values()),
        ratings=[{rater: np.array(values) for rater, values in entry.ratings.items()} for entry in entries],
        labels=np.array([_mean(entry.ratings) for entry in entries]).reshape(len(entries), len(columns)),
        groups=_groups(entries, titles),
        has_people="person" in titles,
        errors=[line for lines in faults.values() for line in shortened(lines)],
    )
    corpus.errors += [error for sheet in sheets for error in unread_passages(sheet, columns) + misspelt_choices(sheet)]
    corpus.warnings += left_out_notes(sheets)
    if repeated:
        corpus.warnings.append(f"Rows that repeat an earlier row are counted once: {some(repeated)}.")
    if labelled:
        others = {column: [entry.others.get(column, "") for entry in entries] for column in titles}
        check_columns(corpus, titles, columns, others)
        check_raters(corpus)
        check_clips(corpus, finder)
    if sheets and sheets[0].skipped:
        corpus.warnings.append(f"Not read, for lack of a `file` column: {'; '.join(sheets[0].skipped)}.")
    return corpus


def _other_cells(entry: _Entry, titles: dict[str, str], originals: list[list[Any]]) -> dict[str, Any]:
    """Those in which a clip's rows agree. `originals` are a DataFrame's own values, which keep their types."""
    row_number, first = entry.rows[0]
    typed = dict(zip(map(cell_text, originals[0]), originals[row_number + 1], strict=True)) if originals else {}
    return {
        title: typed.get(title, first.get(column)) if len({row.get(column) for _, row in entry.rows}) == 1 else None
        for column, title in titles.items()
        if column not in ("file", "start", "end", "speaks_at")
    }


def _trait_columns(titles: dict[str, str], named: Sequence[str], scale: Scale) -> dict[str, Trait]:
    if not -math.inf < scale[0] < scale[1] < math.inf:
        raise InputError(f"The scale must rise from LOW to HIGH, not run from {scale[0]:g} to {scale[1]:g}.")
    for name in named:
        if plain(name) not in titles or plain(name) in RESERVED:
            raise InputError(f"The table has no label column '{name}'. {nearest(name, set(titles) - set(RESERVED))}")
    columns = {
        column: Trait(SPELLINGS.get(column, column), title, *map(float, scale))
        for column, title in titles.items()
        if column in (*BIG_FIVE, *SPELLINGS, "interview", *map(plain, named)) or column.startswith("hexaco_")
    }
    if taken := [trait.column for trait in columns.values() if trait.column in OUTPUT_COLUMNS]:
        raise InputError(f"A trait cannot be called '{taken[0]}', as a column of thinslice's own tables is. Rename it.")
    if not columns:
        raise InputError(
            f"None of the columns ({some(list(titles.values()), 12)}) is a Big Five trait, `hexaco_*` or `interview`. "
            "Name your own label columns with --traits a,b, or turn answers into labels with `thinslice score`."
        )
    return columns


def _gather(
    sheets: list[Sheet], columns: dict[str, Trait], finder: Finder
) -> tuple[list[_Entry], dict[str, list[str]], list[str]]:
    entries: dict[tuple[Any, ...], _Entry] = {}
    faults: dict[str, list[str]] = defaultdict(list)
    repeated = []
    find = cache(finder.find)

    def complain_at(sheet: Sheet, row_number: int, column: str, cause: str) -> None:
        faults[column].append(f"{sheet.name}, row {row_number}, column '{sheet.titles.get(column, column)}': {cause}.")

    for sheet in sheets:
        others = [column for column in sheet.titles if column not in columns and column not in RESERVED]
        for row_number, row in sheet.rows:
            complain = partial(complain_at, sheet, row_number)
            if not row["file"]:
                complain("file", "it is empty, though the row is not")
                continue
            description = _locate(row["file"], read_description(row, complain), find)
            key = tuple(map(({"start": 0} | description).get, CLIP_COLUMNS))
            entry = entries.setdefault(key, _Entry(description))
            entry.rows.append((row_number, row))
            for column, value in description.items():
                known = entry.description.setdefault(column, value)
                if column != "name" and known != value and person_id(str(known)) != person_id(str(value)):
                    complain(column, f"'{value}' differs from '{known}' in an earlier row for the same clip")
            for column in others:
                if row.get(column) and entry.others.setdefault(column, row[column]) != row[column]:
                    entry.varying.add(column)
            values = [
                _label(row.get(column, ""), trait, partial(complain, column)) for column, trait in columns.items()
            ]
            rater = row.get("rater", "")
            if rater not in entry.ratings:
                entry.ratings[rater] = values
            elif any(abs(old - new) > 1e-9 for old, new in zip(entry.ratings[rater], values, strict=True)):
                remedy = f"rater '{rater}' rated it before" if rater else "if two people rated it, add a `rater` column"
                complain("file", f"'{row['file']}' is there twice with different labels; {remedy}")
            else:
                entry.ratings[rater] = np.fmax(entry.ratings[rater], values).tolist()
                repeated.append(str(row_number))
    return list(entries.values()), faults, repeated


def _locate(name: str, description: dict[str, Any], find: Any) -> dict[str, Any]:
    place, missing = find(name)
    audio = description.get("audio", "")
    if Clip(place, audio=audio).audio_file != place:
        description["audio"], audio_missing = find(audio)
        missing = missing or (audio_missing and f"its audio {audio}: {audio_missing}")
    return {
        **description,
        "file": place,
        "name": posixpath.normpath(name) if name[:2] == "./" else name,
        "missing": missing,
    }


def _label(cell: str, trait: Trait, complain: Any) -> float:
    try:
        value = number(cell, trait.high)
    except ValueError as error:
        complain(str(error))
        return math.nan
    if value < trait.low or value > trait.high:
        complain(f"{cell} is off the scale of {trait.low:g} to {trait.high:g}; give yours with --scale LOW,HIGH")
        return math.nan
    return (value - trait.low) / (trait.high - trait.low)


def _mean(ratings: dict[str, list[float]]) -> list[float]:
    given = ([value for value in column if value == value] for column in zip(*ratings.values(), strict=True))
    return [math.fsum(values) / len(values) if values else math.nan for values in given]


def _groups(entries: list[_Entry], titles: dict[str, str]) -> dict[str, list[str]]:
    """The other columns that sort people into a few groups. Names, addresses, notes and raters' comments do not."""
    people = [person_id(entry.description.get("person", "")) or position for position, entry in enumerate(entries)]
    varying = {column for entry in entries for column in entry.varying}
    groups = {}
    for column, title in titles.items():
        spelling: dict[str, str] = {}
        values = [spelling.setdefault(person_id(cell), cell) for cell in (e.others.get(column, "") for e in entries)]
        members = len({pair for pair in zip(people, values, strict=True) if pair[1]})
        if column not in varying and 2 <= len(set(values) - {""}) <= min(MAX_GROUPS, members / 2):
            groups[title] = values
    return groups


def shortened(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_LISTED
    return lines if more <= 0 else [*lines[:MAX_LISTED], f"... and {more:,} more like these."]
