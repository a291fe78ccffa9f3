"""Write tables in which text stays text when a spreadsheet opens them."""

import csv
import io
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from thinslice import files
from thinslice.corpus.grids import FORMULA_STARTS
from thinslice.errors import InputError

Table = list[dict[str, Any]]
SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
PATH_COLUMNS = ("file", "audio")


def check_destination(place: str, sources: Sequence[str] = ()) -> None:
    """Refuse, before any work, a place where a table cannot or must not be written."""
    if PurePath(place).suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot write {place}: its name must end in one of {', '.join(SUFFIXES)}.")
    if place in sources:
        raise InputError(f"{place} is an input of this command. Write to another file.")


def write_table(place: str, table: Table) -> None:
    check_destination(place)
    files.write(place, table_bytes(table, PurePath(place).suffix.lower()))


def table_bytes(table: Table, suffix: str = ".csv") -> bytes:
    columns = list(dict.fromkeys(column for row in table for column in row))
    buffer = io.BytesIO()
    if suffix == ".parquet":
        import pyarrow.parquet as pq

        pq.write_table(pa.table({column: [row.get(column) for row in table] for column in columns}), buffer)
        return buffer.getvalue()
    grid = [[_inert("", column) for column in columns]]
    grid += [[_inert(column, row.get(column)) for column in columns] for row in table]
    if suffix == ".xlsx":
        import openpyxl

        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for cells in grid:
            sheet.append(cells)
        book.save(buffer)
        return buffer.getvalue()
    text = io.StringIO()
    csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",").writerows(grid)
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")  # Excel needs the mark


def _inert(column: str, value: Any) -> Any:
    if isinstance(value, float):
        return None if value != value else round(value, 6)
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"./{value}" if column in PATH_COLUMNS else f"'{value}"
    return value
