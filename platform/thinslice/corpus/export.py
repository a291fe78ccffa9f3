"""Write tables in which text stays text when a spreadsheet opens them."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import pyarrow as pa

from thinslice import files
from thinslice.corpus.cell_text import FORMULA_STARTS
from thinslice.errors import InputError
from thinslice.progress import printable_name

Table = list[dict[str, Any]]
SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
PATH_COLUMNS = ("file", "audio")
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def check_destination(place: str, sources: Sequence[str] = ()) -> None:
    """Refuse, before any work, a place where a table cannot or must not be written."""
    if PurePath(place).suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot write {place}: its name must end in one of {', '.join(SUFFIXES)}.")
    if place in sources:
        raise InputError(f"{place} is an input of this command. Write to another file.")
    if not files.is_writable(place):
        raise InputError(f"Cannot write {place}: it is a folder, or lies where you may not write.")


def write_table(place: str, table: Table) -> None:
    check_destination(place)
    files.write(place, table_bytes(table, PurePath(place).suffix.lower()))


def table_bytes(table: Table, suffix: str = ".csv") -> bytes:
    columns = list(dict.fromkeys(column for row in table for column in row))
    table = [
        {key: printable_name(cell) if isinstance(cell, str) else cell for key, cell in row.items()} for row in table
    ]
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
            sheet.append([NOT_XML.sub(_escaped, cell) if isinstance(cell, str) else cell for cell in cells])
        book.save(buffer)
        return buffer.getvalue()
    text = io.StringIO()
    csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",").writerows(grid)
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")  # Excel needs the mark


def _escaped(character: re.Match[str]) -> str:
    """As Office Open XML writes a character that XML cannot hold."""
    return f"_x{ord(character[0]):04X}_"


def _inert(column: str, value: Any) -> Any:
    if isinstance(value, float):
        return None if value != value else round(value, 6)
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"./{value}" if column in PATH_COLUMNS else f"'{value}"
    return value
