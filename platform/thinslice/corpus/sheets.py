"""A file to tidy sheets: a row for each rating, and each column under its role."""

import posixpath
from pathlib import PurePath

from thinslice.corpus.cell_text import NO_VALUE, plain
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.exclusions import leave_out_aggregates
from thinslice.corpus.grids import IsHeader, TableSource, place_of, read_grids
from thinslice.corpus.paths import Finder
from thinslice.corpus.roles import assign_roles
from thinslice.corpus.surveys import find_recordings, is_export, tidy_export
from thinslice.corpus.tables import Sheet, sheet_of
from thinslice.errors import InputError


def read_sheets(source: TableSource, is_header: IsHeader, wanted: str, codebook: Codebook | None = None) -> list[Sheet]:
    """Read each sheet of a file that has a header.

    Args:
        source: A file or a DataFrame.
        is_header: Whether a row is a header. One of a survey tool is too, and one with a title that the user named.
        wanted: What a header holds and how to say so, for the error.
        codebook: What the user said.
    """
    codebook, place = codebook or Codebook(), place_of(source)
    named, listed = set(map(plain, codebook.columns.values())), f"_{plain(' '.join(codebook.items))}_"

    def is_any_header(row: list[str]) -> bool:
        columns = set(map(plain, row))
        is_named = (own in named or f"_{own}_" in listed for own in columns if own and not own.isdigit())
        return is_header(row) or is_export(columns) or any(is_named)

    grids = read_grids(source, is_any_header)
    sheets = [sheet for title, grid in grids.items() if (sheet := sheet_of(title, grid, is_any_header))]
    if not sheets:
        first = next((row for grid in grids.values() for row in grid if any(row)), None)
        seen = f"Its first row is: {', '.join(first)[:200]}" if first else "It is empty."
        raise InputError(f"{PurePath(place).name} has no header with {wanted}. {seen}")
    for sheet in sheets:
        defaults = tidy_export(sheet, codebook)
        assign_roles(sheet, codebook, defaults or {})
        leave_out_aggregates(sheet)
        _require_values(sheet)
        if defaults is not None:
            sheet.is_export = True
            find_recordings(sheet, Finder(posixpath.dirname(place)))
    read = {sheet.name for sheet in sheets}
    sheets[0].skipped = [title for title, grid in grids.items() if title not in read and any(map(any, grid))]
    return sheets


def _require_values(sheet: Sheet) -> None:
    for row_number, row in sheet.rows:
        if NO_VALUE in row.values():
            title = next(sheet.titles[column] for column, cell in row.items() if cell == NO_VALUE)
            raise InputError(
                f"{sheet.name}, row {row_number}, column '{title}': its formula has no stored value, or an error. "
                "Open the file in Excel or LibreOffice, recalculate it, and save it."
            )
