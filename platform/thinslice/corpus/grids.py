"""Read CSV, TSV, Excel and Parquet as people save them. Every cell comes back as text."""

import csv
import datetime
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import PurePath
from typing import Any

import charset_normalizer
import pyarrow as pa
import python_calamine

from thinslice import files
from thinslice.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS)
MAX_BYTES = 500_000_000
MAX_CELLS = 50_000_000
TITLE_ROWS = 30
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
CLOCK_TIME = " (a spreadsheet time)"

IsHeader = Callable[[list[str]], bool]


def read_grids(place: str, is_header: IsHeader) -> dict[str, list[list[str]]]:
    """Each sheet's cells, by its name for messages."""
    name, suffix, about = PurePath(place).name, PurePath(place).suffix.lower(), files.info(place)
    if not about.is_file:
        raise InputError(f"There is no file {place}.")
    _limit(name, about.size, MAX_BYTES, "bytes")
    content = files.read(place)
    try:
        if suffix in WORKBOOKS:
            return _workbook(name, content)
        return {name: _parquet(name, content) if suffix == ".parquet" else _delimited(name, content, is_header)}
    except (python_calamine.CalamineError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"{name} cannot be read as a {suffix} file: {error}") from None


def _limit(name: str, size: int, most: int, unit: str) -> None:
    if size > most:
        raise InputError(f"{name} holds {size:,} {unit}, over the limit of {most:,} for a table.")


def _text(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    text = unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip().strip("\ufeff\u200b")
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text  # a spreadsheet's text mark


def _check_archive(name: str, archive: zipfile.ZipFile) -> None:
    """A small workbook can unpack to a huge one, or span a huge sheet with two cells."""
    _limit(name, sum(part.file_size for part in archive.infolist()), MAX_BYTES, "bytes")
    for part in (part for part in archive.namelist() if part.startswith("xl/worksheets/")):
        if last := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', archive.open(part).read(4096)):
            columns = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last[1])))
            _limit(name, columns * int(last[2]), MAX_CELLS, "cells")


def _workbook(name: str, content: bytes) -> dict[str, list[list[str]]]:
    if not name.lower().endswith(".xls"):
        _check_archive(name, zipfile.ZipFile(io.BytesIO(content)))
    book = python_calamine.load_workbook(io.BytesIO(content))
    grids, merges = {}, not name.lower().endswith(".ods")
    for about in book.sheets_metadata:
        if about.visible == python_calamine.SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=merges)
            _limit(name, sheet.total_height * sheet.total_width, MAX_CELLS, "cells")
            rows = sheet.to_python(skip_empty_area=False)
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
                for row in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():  # one clip over its raters' rows
                    row[left] = rows[top][left]
            grids[f"{name}, sheet {about.name}"] = _texts(rows)
    return grids


def _texts(rows: list[list[Any]]) -> list[list[str]]:
    """A spreadsheet takes a typed 1:30 for an hour and a half. So times are marked unless one of them has seconds."""
    times = (datetime.time, datetime.timedelta)
    exact = any(not str(cell).endswith(":00") for row in rows for cell in row if isinstance(cell, times))

    def mark(cell: Any) -> str:
        return CLOCK_TIME if isinstance(cell, times) and not exact and str(cell).strip("0:") else ""

    return [[_text(cell) + mark(cell) for cell in row] for row in rows]


def _parquet(name: str, content: bytes) -> list[list[str]]:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(content))
    _limit(name, file.metadata.num_rows * file.metadata.num_columns, MAX_CELLS, "cells")
    table = file.read()
    columns = [[_text(cell) for cell in column.to_pylist()] for column in table.columns]
    return [table.column_names, *map(list, zip(*columns, strict=True))]


def _delimited(name: str, content: bytes, is_header: IsHeader) -> list[list[str]]:
    decoded = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8' or as .xlsx.")
    text = str(decoded)
    csv.field_size_limit(MAX_BYTES)

    def rows(delimiter: str, strict: bool = False) -> Iterable[list[str]]:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
        return ([_text(cell) for cell in row] for row in reader)

    def header_width(delimiter: str) -> int:
        return next((len(row) for row in islice(rows(delimiter), TITLE_ROWS) if is_header(row)), 0)

    delimiter = max(",;\t|", key=header_width)
    _limit(name, text.count(delimiter), MAX_CELLS, "cells")
    grid: list[list[str]] = []
    try:
        for row in rows(delimiter, strict=True):
            grid.append(row)
    except csv.Error as error:
        # Text after a closing quote is harmless unless the quote has swallowed the rows between.
        lenient = list(rows(delimiter))
        if any("\n" in cell and delimiter in cell for row in lenient[len(grid) :] for cell in row):
            raise InputError(f"{name}, row {len(grid) + 1}: a quotation mark is not closed ({error}).") from None
        return lenient
    return grid
