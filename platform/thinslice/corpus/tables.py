"""Grids of text to sheets: the header, the rows under it, and the numbers in their cells."""

import math
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import PurePath

from thinslice.corpus.grids import TITLE_ROWS, IsHeader, read_grids
from thinslice.errors import InputError

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\N{EN DASH}", "\N{EM DASH}", "."}
OTHER_NAMES = {
    "file": ("filename", "file_name"),
    "rater": ("rater_id", "raterid", "rater_name", "coder", "coder_id", "judge", "judge_id", "annotator", "observer"),
}
TOTALS = ("mean", "average", "median", "sum", "total", "sd", "count")


@dataclass
class Sheet:
    name: str  # for messages
    titles: dict[str, str]  # each column's name as it was written, by its plain name
    rows: list[tuple[int, dict[str, str]]]  # the row's number as a spreadsheet shows it, and its cells
    skipped: list[str] = field(default_factory=list)  # the file's sheets that hold something, but no header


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


def read_sheets(place: str, is_header: IsHeader, wanted: str) -> list[Sheet]:
    """Read each sheet of a file that has a header; `wanted` says what a header holds, for the error."""
    name, grids = PurePath(place).name, read_grids(place, is_header)
    sheets = [sheet for title, grid in grids.items() if (sheet := _sheet(title, grid, is_header))]
    if not sheets:
        first = next((row for grid in grids.values() for row in grid if any(row)), None)
        seen = f"Its first row is: {', '.join(first)[:200]}" if first else "It is empty."
        raise InputError(f"{name} has no header with {wanted}. {seen}")
    read = {sheet.name for sheet in sheets}
    sheets[0].skipped = [title for title, grid in grids.items() if title not in read and any(map(any, grid))]
    return sheets


def _is_furniture(row: dict[str, str]) -> bool:
    """A row of totals, or one of the two further headers of a Qualtrics export."""
    first = next(iter(row.values()))
    return (
        row.get("file", first).casefold() in TOTALS
        or first.startswith('{"ImportId"')
        or row.get("startdate") == "Start Date"
    )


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
    for row_number, cells in enumerate(grid[top + 1 :], top + 2):
        if any(cells[len(header) :]):
            raise InputError(
                f"{name}, row {row_number}: there are more cells than the header's {width}. "
                "A comma inside a number or a text needs quotation marks around it."
            )
        row = dict(zip(columns, cells + [""] * (len(columns) - len(cells)), strict=False))
        row.pop("", None)
        if any(row.values()) and cells != header and not _is_furniture(row):
            rows.append((row_number, row))
    return Sheet(name, {column: title for column, title in zip(columns, header, strict=True) if column}, rows)
