"""Grids of text to sheets: the header, the rows under it, and the numbers in their cells."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import groupby

from thinslice.corpus.cell_text import plain
from thinslice.corpus.grids import FRAME, TITLE_ROWS, IsHeader
from thinslice.errors import InputError

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "\N{EN DASH}", "\N{EM DASH}", "."}
MAX_LISTED = 10

Row = dict[str, str]  # by plain column name


@dataclass
class Sheet:
    name: str  # for messages
    titles: dict[str, str]  # each column's name as it was written, by its role or else its plain name
    rows: list[tuple[int, Row]]  # the row's number as a spreadsheet or `iloc` has it, and its cells
    skipped: list[str] = field(default_factory=list)  # the file's sheets that hold something, but no header
    left_out: list[tuple[int, str]] = field(default_factory=list)  # rows that are no ratings, each with the reason
    reading: list[str] = field(default_factory=list)  # what was taken for what
    is_export: bool = False  # of a known tool
    metadata: set[str] = field(default_factory=set)  # a survey tool's own columns, which say nothing about a clip
    first_codes: dict[str, int] = field(default_factory=dict)  # of columns that hold an answer's position in its scale
    turned: set[str] = field(default_factory=set)  # label columns that run against their trait
    computed: set[str] = field(default_factory=set)  # label columns that thinslice made, from 0 to 1

    @classmethod
    def of(cls, name: str, rows: Iterable[tuple[int, dict[str, str]]]) -> "Sheet":
        """From numbered rows whose cells are named by title."""
        rows = list(rows)
        titles = {plain(title): title for title in dict.fromkeys(title for _, row in rows for title in row)}
        return cls(name, titles, [(n, {column: row.get(t, "") for column, t in titles.items()}) for n, row in rows])

    def find(self, title: str) -> str | None:
        """The column that a user means."""
        written = (column for column, own in self.titles.items() if plain(own) == plain(title))
        return next(written, plain(title) if plain(title) in self.titles else None)

    def cells(self, column: str) -> list[str]:
        return [row.get(column, "") for _, row in self.rows]

    def leave_out(self, reason_of: Callable[[Row], str]) -> None:
        """Move the rows that have a reason to `left_out`."""
        judged = [(number, row, reason_of(row)) for number, row in self.rows]
        self.rows = [(number, row) for number, row, reason in judged if not reason]
        self.left_out += [(number, reason) for number, _, reason in judged if reason]

    def rename(self, names: dict[str, str]) -> None:
        """Give some columns other plain names. Their titles stay."""
        self.titles = {names.get(column, column): title for column, title in self.titles.items()}
        self.rows = [(n, {names.get(column, column): cell for column, cell in row.items()}) for n, row in self.rows]
        self.first_codes = {names.get(column, column): code for column, code in self.first_codes.items()}


def all_titles(sheets: Iterable[Sheet]) -> dict[str, str]:
    return {column: title for sheet in sheets for column, title in sheet.titles.items()}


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


def sheet_of(name: str, grid: list[list[str]], is_header: IsHeader) -> Sheet | None:
    """The rows under the first header of a `grid`, if it has one."""
    top = next((position for position, row in enumerate(grid[:TITLE_ROWS]) if is_header(row)), None)
    if top is None:
        return None
    header = grid[top]
    columns = list(map(plain, header))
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
    return Sheet(name, {column: title for column, title in zip(columns, header, strict=True) if column}, rows)


def left_out_notes(sheets: list[Sheet]) -> list[str]:
    """A sentence for each reason for which rows of these sheets were left out."""
    notes = []
    for sheet in sheets:
        for reason in dict.fromkeys(reason for _, reason in sheet.left_out):
            numbers = sorted({number for number, own in sheet.left_out if own == reason})
            runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
            listed = ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
            notes.append(f"Left out of {sheet.name}, row{'s' * (len(numbers) > 1)} {listed}: {reason}.")
    return notes


def shortened(lines: list[str]) -> list[str]:
    more = len(lines) - MAX_LISTED
    return lines if more <= 0 else [*lines[:MAX_LISTED], f"... and {more:,} more like these."]
