"""Grids of text to sheets: the header, the rows under it, and the numbers in their cells."""

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePath
from urllib.parse import urlsplit

from thinslice.corpus.cell_text import NO_VALUE
from thinslice.corpus.clips import person_id
from thinslice.corpus.exclusions import exclusions
from thinslice.corpus.grids import FRAME, TITLE_ROWS, IsHeader, TableSource, place_of, read_grids
from thinslice.corpus.paths import MEDIA_SUFFIXES
from thinslice.errors import InputError
from thinslice.progress import some

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\N{EN DASH}", "\N{EM DASH}", "."}
JUDGES = ("coder", "coder_id", "judge", "judge_id", "annotator", "observer")
OTHER_NAMES = {
    "file": ("filename", "file_name"),
    "rater": ("rater_id", "raterid", "rater_name", "workerid", *JUDGES),
}


@dataclass
class Sheet:
    name: str  # for messages
    titles: dict[str, str]  # each column's name as it was written, by its plain name
    rows: list[tuple[int, dict[str, str]]]  # the row's number as a spreadsheet or `iloc` has it, and its cells
    skipped: list[str] = field(default_factory=list)  # the file's sheets that hold something, but no header
    left_out: list[tuple[int, str]] = field(default_factory=list)  # rows that are no ratings, each with the reason


def plain(name: str) -> str:
    """A column's name without regard to case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_")


def column_names(header: list[str]) -> list[str]:
    names = [plain(title) for title in header]
    for name, others in OTHER_NAMES.items():
        if name not in names and (found := [position for position, own in enumerate(names) if own in others]):
            names[found[0]] = name
    return names


def number(cell: str, highest: float = 1.0) -> float:
    """The number in a cell, or NaN if it holds none. `highest` tells whether 1,234 might be over a thousand."""
    text = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    if text.casefold() in MISSING:
        return math.nan
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text) and int(text.replace(",", "")) <= highest:
        raise ValueError(f"'{cell}' may have a decimal comma or a thousands separator; write it with a point")
    if not re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s?%?", text):
        raise ValueError(f"'{cell}' is not a number")
    value = float(text.rstrip("%").replace(",", "."))
    return value / 100 if text.endswith("%") and highest <= 1 else value


def read_sheets(source: TableSource, is_header: IsHeader, wanted: str) -> list[Sheet]:
    """Read each sheet of a file that has a header; `wanted` says what a header holds, for the error."""
    name, grids = PurePath(place_of(source)).name, read_grids(source, is_header)
    sheets = [sheet for title, grid in grids.items() if (sheet := _sheet(title, grid, is_header))]
    if not sheets:
        first = next((row for grid in grids.values() for row in grid if any(row)), None)
        seen = f"Its first row is: {', '.join(first)[:200]}" if first else "It is empty."
        raise InputError(f"{name} has no header with {wanted}. {seen}")
    read = {sheet.name for sheet in sheets}
    sheets[0].skipped = [title for title, grid in grids.items() if title not in read and any(map(any, grid))]
    return sheets


def unify_raters(rows: Iterable[dict[str, str]]) -> None:
    """Give each rater the spelling of their first row, so that `Maria` and `maria` are one."""
    spellings: dict[str, str] = {}
    for row in rows:
        if rater := row.get("rater"):
            row["rater"] = spellings.setdefault(person_id(rater), rater)


def left_out_notes(sheets: list[Sheet]) -> list[str]:
    """A sentence for each reason for which rows of these sheets were left out."""
    notes = []
    for sheet in sheets:
        for reason in dict.fromkeys(reason for _, reason in sheet.left_out):
            numbers = [str(number) for number, own in sheet.left_out if own == reason]
            notes.append(f"Left out of {sheet.name}, row{'s' * (len(numbers) > 1)} {some(numbers)}: {reason}.")
    return notes


def _below_qualtrics_headers(rows: list[tuple[int, dict[str, str]]]) -> list[tuple[int, dict[str, str]]]:
    """Qualtrics adds a row of question texts, in the survey's language, and under it a row of import ids."""
    for position, (_, row) in reversed(list(enumerate(rows[:2]))):
        if any(cell.startswith('{"ImportId"') for cell in row.values()) or row.get("startdate") == "Start Date":
            return rows[position + 1 :]
    return rows


def _name_mturk_recordings(sheet: Sheet) -> None:
    """MTurk repeats each task's inputs as `Input.NAME`. One that names a recording in every row is the `file`."""
    inputs = [column for column in sheet.titles if column.startswith("input_") and "file" not in sheet.titles]
    paths = {column: [urlsplit(row[column]).path.lower() for _, row in sheet.rows] for column in inputs}
    media = [column for column in inputs if all(path.endswith(MEDIA_SUFFIXES) for path in paths[column])]
    if "assignmentid" in sheet.titles and len(media) == 1:
        for cells in (sheet.titles, *(row for _, row in sheet.rows)):
            cells["file"] = cells.pop(media[0])


def _sheet(name: str, grid: list[list[str]], is_header: IsHeader) -> Sheet | None:
    top = next((position for position, row in enumerate(grid[:TITLE_ROWS]) if is_header(row)), None)
    if top is None:
        return None
    header = grid[top]
    columns = column_names(header)
    for position, column in enumerate(columns):
        if column and column in columns[:position]:
            raise InputError(f"{name}, row {top + 1}: the column '{header[position]}' is there twice.")
    width = max(position for position, title in enumerate(header) if title) + 1
    rows = []
    for row_number, cells in enumerate(grid[top + 1 :], top if name == FRAME else top + 2):
        if any(cells[len(header) :]):
            raise InputError(
                f"{name}, row {row_number}: there are more cells than the header's {width}. "
                "A comma inside a number or a text needs quotation marks around it."
            )
        row = dict(zip(columns, cells + [""] * (len(columns) - len(cells)), strict=False))
        row.pop("", None)
        if any(row.values()) and cells != header:
            rows.append((row_number, row))
    rows = _below_qualtrics_headers(rows)
    sheet = Sheet(name, {column: title for column, title in zip(columns, header, strict=True) if column}, [])
    for (row_number, row), reason in zip(rows, exclusions([row for _, row in rows]), strict=True):
        if reason:
            sheet.left_out.append((row_number, reason))
        elif uncomputed := [sheet.titles[column] for column, cell in row.items() if cell == NO_VALUE]:
            raise InputError(
                f"{name}, row {row_number}, column '{uncomputed[0]}': its formula has no stored value, or an error. "
                "Open the file in Excel or LibreOffice, recalculate it, and save it."
            )
        else:
            sheet.rows.append((row_number, row))
    _name_mturk_recordings(sheet)
    return sheet
