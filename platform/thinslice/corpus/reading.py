"""Sheets to a corpus: one clip for each rated passage, and every problem found on the way."""

import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Unpack

import numpy as np

from thinslice import files
from thinslice.corpus import transcripts
from thinslice.corpus.cell_text import cell_text, with_code
from thinslice.corpus.cells import CLIP_COLUMNS, RESERVED, TRANSCRIPT_FILE, read_description
from thinslice.corpus.checks import check_clips, check_columns, check_raters, misspelt_selectors, unread_passages
from thinslice.corpus.clips import Clip, Corpus, person_id
from thinslice.corpus.codebook import Codebook, TableOptions
from thinslice.corpus.covariates import classify_columns
from thinslice.corpus.grids import TableSource, frame_cells, is_frame, place_of
from thinslice.corpus.labels import Labels, read_labels
from thinslice.corpus.paths import Finder
from thinslice.corpus.raters import doubtful_raters, mean_rating, remove_offsets
from thinslice.corpus.ratings import FILE_COLUMN, collect
from thinslice.corpus.tables import Row, Sheet, all_titles, shortened
from thinslice.errors import InputError
from thinslice.progress import some

Complain = Callable[[str, str], None]  # takes a column, and what is wrong with its cell


@dataclass
class _Entry:
    """All the rows about one clip."""

    description: dict[str, Any]
    others: dict[str, str] = field(default_factory=dict)
    ratings: dict[str, list[float]] = field(default_factory=dict)
    varying: set[str] = field(default_factory=set)  # other columns whose value differs between the rows
    rows: list[tuple[int, Row]] = field(default_factory=list)


def read_corpus(
    source: TableSource, *, labelled: bool = True, known: Sequence[str] = (), **table: Unpack[TableOptions]
) -> Corpus:
    """Read a table or a known folder. Problems in its rows are listed in the result, not raised.

    Args:
        source: A table, a DataFrame or a folder.
        labelled: False if only its clips are wanted.
        known: Traits that are read where the table has them.
        table: How to read it.
    """
    place, codebook = place_of(source), Codebook.of(**table)
    if not is_frame(source) and not files.exists(place):
        raise InputError(f"There is no table or folder {place}.")
    found = collect([source], codebook, labelled)
    if not (sheets := [sheet for sheet in found.sheets if "file" in sheet.titles]):
        seen = f"Its columns are: {some(list(found.sheets[0].titles.values()), 30)}"
        raise InputError(
            "\n  ".join([f"{posixpath.basename(place)} has no header with {FILE_COLUMN}. {seen}", *found.warnings])
        )
    titles = all_titles(sheets)
    columns = read_labels(sheets, codebook, known) if labelled else {}
    entries, faults, repeated = _gather(sheets, columns, found.finder)
    if not entries and not faults:
        raise InputError("\n  ".join([f"{place} has a header but no rows.", *found.warnings]))
    originals = frame_cells(source) if is_frame(source) and not labelled else []
    cells = [{} if labelled else _other_cells(entry, titles, originals) for entry in entries]
    corpus = Corpus(
        source=place,
        clips=[
            Clip.described(**entry.description, cells=own, row=entry.rows[0][0])
            for entry, own in zip(entries, cells, strict=True)
        ],
        traits=[own.trait for own in columns.values()],
        ratings=[{rater: np.array(values) for rater, values in entry.ratings.items()} for entry in entries],
        labels=np.array([mean_rating(list(one.ratings.values())) for one in entries]).reshape(
            len(entries), len(columns)
        ),
        groups={},
        has_people="person" in titles,
        errors=[own.refusal for own in columns.values() if own.refusal],
        warnings=found.warnings
        + [f"Not read, for lack of a `file` column: {own.name}." for own in found.sheets if own not in sheets],
        reading=found.reading,
    )
    corpus.errors += [line for lines in faults.values() for line in shortened(lines)]
    corpus.errors += [
        own for sheet in sheets for own in unread_passages(sheet, columns, codebook) + misspelt_selectors(sheet)
    ]
    if repeated:
        corpus.warnings.append(f"Rows that repeat an earlier row are counted once: {some(repeated)}.")
    ignored = {*columns, *RESERVED, *(column for sheet in sheets for column in sheet.metadata)}
    others = {own: [entry.others.get(own, "") for entry in entries] for own in titles if own not in ignored}
    varying = {column for entry in entries for column in entry.varying}
    classify_columns(corpus, {titles[own]: cells for own, cells in others.items() if own not in varying}, codebook)
    if labelled and entries:
        corpus.reading += _first_row_example(sheets[0], entries[0], columns)
        check_columns(corpus, titles, others, codebook)
        check_raters(corpus)
        check_clips(corpus, found.finder)
        corpus.warnings += doubtful_raters(corpus.ratings, found.raw_answers())
        if not codebook.keep_offsets:
            remove_offsets(corpus)
    return corpus


def _first_row_example(sheet: Sheet, entry: _Entry, columns: dict[str, Labels]) -> list[str]:
    """The first row, as it was read."""
    (row_number, row), clip = entry.rows[0], Clip.described(**entry.description)
    who = (f" of {clip.person}" if clip.person else "") + (f", rated by {row['rater']}" if row.get("rater") else "")
    values = (
        f"{own.trait.column} '{cell}' is {own.values[cell]:.3g}"
        if cell in own.values
        else f"{own.trait.column} is missing"
        for column, own in columns.items()
        if column not in sheet.computed
        for cell in [with_code(row.get(column, ""))]
    )
    labels = f" From 0 to 1, {shown}." if (shown := ", ".join(values)) else ""
    words = clip.transcript.split() if clip.transcript != row.get("transcript", "") else []
    said = f" Of {row['transcript']}, it has {len(words):,} words: {' '.join(words[:12])} ..." if words else ""
    return [f"{sheet.name}, row {row_number}, is the clip {clip.label}{who}.{labels}{said}"]


def _other_cells(entry: _Entry, titles: dict[str, str], originals: list[list[Any]]) -> dict[str, Any]:
    """Those in which a clip's rows agree. `originals` are a DataFrame's own values, which keep their types."""
    row_number, first = entry.rows[0]
    typed = dict(zip(map(cell_text, originals[0]), originals[row_number + 1], strict=True)) if originals else {}
    return {
        title: typed.get(title, first.get(column)) if len({row.get(column) for _, row in entry.rows}) == 1 else None
        for column, title in titles.items()
        if column not in ("file", "start", "end", "speaks_at")
    }


def _gather(
    sheets: list[Sheet], columns: dict[str, Labels], finder: Finder
) -> tuple[list[_Entry], dict[str, list[str]], list[str]]:
    entries: dict[tuple[Any, ...], _Entry] = {}
    faults: dict[str, list[str]] = defaultdict(list)
    repeated = []
    find, cues = cache(finder.find), cache(transcripts.read_cues)

    def complain_at(sheet: Sheet, row_number: int, column: str, cause: str) -> None:
        faults[column].append(f"{sheet.name}, row {row_number}, column '{sheet.titles.get(column, column)}': {cause}.")

    for sheet in sheets:
        others = [column for column in sheet.titles if column not in columns and column not in RESERVED]
        for row_number, row in sheet.rows:
            complain = partial(complain_at, sheet, row_number)
            if not row["file"]:
                complain("file", "it is empty, though the row is not")
                continue
            description = _locate(str(row["file"]), _describe(row, complain, find, cues), find)
            key = tuple(map(({"start": 0} | description).get, CLIP_COLUMNS))
            entry = entries.setdefault(key, _Entry(description))
            entry.rows.append((row_number, row))
            for column, value in description.items():
                known = entry.description.setdefault(column, value)
                if column != "name" and known != value and person_id(str(known)) != person_id(str(value)):
                    complain(column, f"'{value}' differs from '{known}' in an earlier row for the same clip")
            for column in others:
                if row.get(column) and entry.others.setdefault(column, str(row[column])) != row[column]:
                    entry.varying.add(column)
            values = []
            for column, labels in columns.items():
                values.append(labels.values.get(cell := with_code(row.get(column, "")), math.nan))
                if cell in labels.faults:
                    complain(column, labels.faults[cell])
            rater = row.get("rater", "")
            if rater not in entry.ratings:
                entry.ratings[rater] = values
            elif any(abs(old - new) > 1e-9 for old, new in zip(entry.ratings[rater], values, strict=True)):
                remedy = "if two people rated it, add a `rater` column, or name yours with --columns rater=TITLE"
                remedy = f"rater '{rater}' rated it before" if rater else remedy
                complain("file", f"'{row['file']}' is there twice with different labels; {remedy}")
            else:
                entry.ratings[rater] = np.fmax(entry.ratings[rater], values).tolist()
                repeated.append(str(row_number))
    return list(entries.values()), faults, repeated


def _describe(row: Row, complain: Complain, find: Any, cues: Any) -> dict[str, Any]:
    """With the words of the transcript's file, if the row names one."""
    name = row.get("transcript", "")
    place, missing = find(name) if name.lower().endswith(transcripts.SUFFIXES) and len(name) < 256 else ("", "")
    if not place or (missing and not TRANSCRIPT_FILE.fullmatch(name)):
        return read_description(row, complain)
    description = read_description(row | {"transcript": ""}, complain)
    try:
        if missing:
            raise ValueError(f"'{name}' names a file, but there is {missing}")
        return description | {"transcript": transcripts.rated_words(cues(place), description)}
    except ValueError as error:
        complain("transcript", str(error))
        return description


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
