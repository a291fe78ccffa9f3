"""Raters' answers, as rows, sheets or files, to keyed items."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from thinslice import files
from thinslice.config.questionnaire import Questionnaire, load_questionnaire
from thinslice.corpus.cells import READERS, RESERVED
from thinslice.corpus.clips import Clip
from thinslice.corpus.grids import SUFFIXES
from thinslice.corpus.items import match_items, numbered, read_answer
from thinslice.corpus.layouts import is_sspnet, sspnet_clips
from thinslice.corpus.reading import shortened
from thinslice.corpus.tables import Sheet, column_names, plain, read_sheets
from thinslice.errors import InputError

SSPNET_ANSWERS = "BFI_Item_Answers"


@dataclass
class Answers:
    rows: list[dict[str, str]]  # the cells that are not answers, by title; `file` and `audio` as places
    items: dict[str, np.ndarray]  # for each trait, (rows, items) from 0 to 1, with reversed items turned round
    titles: dict[str, list[str]]  # of each trait's items
    sources: list[str]


def read_answers(paths: Sequence[str], questionnaires: Sequence[str]) -> Answers:
    named = [name.rpartition(":")[::2] if ":" in name.removeprefix("s3:") else (name, None) for name in questionnaires]
    keys = [(load_questionnaire(name), name, prefix) for name, prefix in named]
    traits = [trait for key, _, _ in keys for trait in key.traits]
    if len(set(traits)) < len(traits):
        raise InputError("Two of the questionnaires score the same trait. Score them one at a time.")
    sources = [source for path in paths for source in _tables(files.absolute(path))]
    headers = {plain(item) for key, _, _ in keys for trait in key.traits for item, _ in key.items(trait)}

    def is_header(row: list[str]) -> bool:
        columns = column_names(row)
        return (
            "file" in columns
            or bool({c for c in columns if not c.isdigit()} & headers)
            or any(len(group) >= 4 and "1" in group for group in numbered(columns).values())
        )

    sheets = [
        (source, sheet) for source in sources for sheet in read_sheets(source, is_header, "the questionnaire's items")
    ]
    answers = Answers([], {}, {}, sources)
    faults: list[str] = []
    parts: dict[str, list[np.ndarray]] = {trait: [] for trait in traits}
    for source, sheet in sheets:
        used: list[str] = []
        for key, name, prefix in keys:
            try:
                columns = match_items(key, name, prefix, [column for column in sheet.titles if column not in used])
            except InputError as error:
                raise InputError(f"{sheet.name}: {error}") from None
            used += columns.values()
            values = _read_items(sheet, key, columns, faults)
            for trait in key.traits:
                parts[trait].append(
                    np.stack([1 - values[item] if turned else values[item] for item, turned in key.items(trait)], 1)
                )
                answers.titles[trait] = [sheet.titles[columns[item]] for item, _ in key.items(trait)]
        answers.rows += _descriptions(source, sheet, {*used, *map(plain, traits)}, several=len(sheets) > 1)
    faults += _faulty_rows(
        answers.rows, [f"{sheet.name}, row {number}" for _, sheet in sheets for number, _ in sheet.rows]
    )
    if faults:
        raise InputError("\n  ".join(["Some answers cannot be read:", *shortened(faults)]))
    if not answers.rows:
        raise InputError(f"{sources[0]} has a header but no answers.")
    answers.items = {trait: np.concatenate(arrays) for trait, arrays in parts.items()}
    return answers


def clip_of(row: dict[str, str]) -> tuple[str, ...]:
    return tuple(row.get(column, "") for column in ("file", "start", "end", "audio", "face_region"))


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


def _read_items(sheet: Sheet, key: Questionnaire, columns: dict[str, str], faults: list[str]) -> dict[str, np.ndarray]:
    values, read = np.full((len(sheet.rows), len(columns)), np.nan), cache(partial(read_answer, key=key))
    order = {column: position for position, column in enumerate(sheet.titles)}
    for r, (row_number, row) in enumerate(sheet.rows):
        for c, column in sorted(enumerate(columns.values()), key=lambda pair: order[pair[1]]):
            try:
                values[r, c] = read(row[column])
            except ValueError as error:
                faults.append(f"{sheet.name}, row {row_number}, column '{sheet.titles[column]}': {error}.")
    if key.low == 1 and (values == 0).any():  # 0 is the usual code for no answer, unless the scale starts there
        raters = np.array([row.get("rater", "") for _, row in sheet.rows])
        for rater in np.unique(raters):
            own = values[raters == rater]
            if not (own == key.high).any() and (own == 0).mean() > 0.05 and (own == 0).sum() > 2 and (own > 0).any():
                faults.append(
                    f"{sheet.name}: the answers{f' of {rater}' if rater else ''} seem to run from 0 to {key.high - 1}, "
                    f"not from 1 to {key.high}. Add 1 to each or, if 0 means no answer, leave those cells empty."
                )
        values[values == 0] = np.nan
    return dict(zip(columns, ((values - key.low) / (key.high - key.low)).T, strict=True))


def _descriptions(source: str, sheet: Sheet, used: set[str], several: bool) -> list[dict[str, str]]:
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
    for row in rows:
        if several and not row.get("rater"):
            row["rater"] = sheet.name
        own_track = row.get("audio", "") and Clip("", audio=READERS["audio"](row["audio"])).audio_file == ""
        for column in ("file", *(() if own_track else ("audio",))):
            if row.get(column):
                row[column] = files.absolute(row[column].replace("\\", "/"), folder)
    return rows
