"""Read CSV, TSV, Excel, Parquet, JSON, SPSS and Stata files as people save them. Every cell comes back as text."""

import csv
import io
import os
import re
import zipfile
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import charset_normalizer
import pyarrow as pa
import python_calamine

from thinslice import files
from thinslice.corpus.cell_text import Grid, cell_text
from thinslice.corpus.limits import MAX_BYTES, limit_bytes, limit_cells
from thinslice.corpus.paths import MEDIA_SUFFIXES
from thinslice.corpus.records import read_records
from thinslice.corpus.spss_stata import LABELLED, read_labelled
from thinslice.corpus.workbooks import read_workbook
from thinslice.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", *WORKBOOKS, *LABELLED, ".json")
TITLE_ROWS = 30
FRAME = "DataFrame"

IsHeader = Callable[[list[str]], bool]
type TableSource = files.Place | DataFrame


def is_frame(source: object) -> bool:
    return hasattr(source, "itertuples")


def place_of(source: TableSource) -> str:
    """A DataFrame counts as a table in the working folder, so its relative paths start there."""
    return files.absolute(FRAME if is_frame(source) else source)


def as_sources(given: TableSource | Iterable[TableSource]) -> list[TableSource]:
    return [given] if isinstance(given, str | os.PathLike) or is_frame(given) else list(given)


def frame_cells(frame: Any) -> list[list[Any]]:
    """The header and the rows, with an index that has a name. What is missing is None."""
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame])
    return [list(frame.columns), *frame.astype(object).where(frame.notna(), None).values.tolist()]


def read_grids(source: TableSource, is_header: IsHeader) -> dict[str, Grid]:
    """Each sheet's cells, by its name for messages. `is_header` tells which separator a text file has."""
    if is_frame(source):
        return {FRAME: [list(map(cell_text, row)) for row in frame_cells(source)]}
    place = place_of(source)
    name, suffix = PurePath(place).name, PurePath(place).suffix.lower()
    if not files.is_file(place):
        raise InputError(f"There is no file {place}.")
    limit_bytes(name, files.stamp(place)[0])
    content = files.read(place)
    try:
        if suffix in WORKBOOKS:
            return read_workbook(name, content)
        if suffix in LABELLED:
            return {name: read_labelled(name, content)}
        if suffix == ".json":
            return {name: read_records(name, decoded(name, content))}
        return {name: _parquet(name, content) if suffix == ".parquet" else _delimited(name, content, is_header)}
    except (python_calamine.CalamineError, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"{name} cannot be read as a {suffix} file: {error}") from None


def _parquet(name: str, content: bytes) -> Grid:
    """In batches, since dictionary encoding lets a few bytes stand for gigabytes. Lists and structs stay empty."""
    import pyarrow.parquet as pq

    file = pq.ParquetFile(pa.BufferReader(content))
    metadata, names = file.metadata, file.schema_arrow.names
    limit_cells(name, metadata.num_rows * metadata.num_columns)
    sizes = [metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups)]
    limit_bytes(name, sum(sizes))
    largest_row = max(sizes, default=0) + sum(max(0, column.length) for column in file.schema)
    flat = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
    batches, size = [], 0
    for batch in file.iter_batches(max(1, min(1 << 16, MAX_BYTES // (largest_row + 1))), columns=flat):
        plain = [one.dictionary_decode() if pa.types.is_dictionary(one.type) else one for one in batch.columns]
        size += sum(column.nbytes for column in plain)
        limit_bytes(name, size)
        batches.append(batch)
    rows = (row for batch in batches for row in batch.to_pylist())
    return [names, *([cell_text(row.get(column)) for column in names] for row in rows)]


def decoded(name: str, content: bytes) -> str:
    """The text of a file of this `name`."""
    text = charset_normalizer.from_bytes(content, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None:
        raise InputError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it in UTF-8, as 'CSV UTF-8' does.")
    return str(text)


def _delimited(name: str, content: bytes, is_header: IsHeader) -> Grid:
    text = decoded(name, content)
    csv.field_size_limit(MAX_BYTES)

    def rows(delimiter: str, strict: bool = False) -> Iterable[list[str]]:
        return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)

    def header_width(delimiter: str) -> int:
        first = (list(map(cell_text, row)) for row in islice(rows(delimiter), TITLE_ROWS))
        return next((len(row) for row in first if is_header(row)), 0)

    delimiter = max(",;\t|", key=header_width)
    limit_cells(name, text.count(delimiter))
    grid: Grid = []
    try:
        for row in rows(delimiter, strict=True):
            grid.append(row)
    except csv.Error as error:
        # Text after a closing quote is harmless unless the quote has swallowed the rows between.
        lenient = list(rows(delimiter))
        if any("\n" in cell and delimiter in cell for row in lenient[len(grid) :] for cell in row):
            raise InputError(f"{name}, row {len(grid) + 1}: a quotation mark is not closed ({error}).") from None
        grid = lenient
    for number, row in enumerate(grid, 1):
        if any(_holds_rows(cell, position, delimiter) for position, cell in enumerate(row) if "\n" in cell):
            raise InputError(
                f"{name}, row {number}: a quotation mark is not closed in its row, so the rows up to the next one "
                "would be lost. Remove both, or double them."
            )
    return [list(map(cell_text, row)) for row in grid]


def _holds_rows(cell: str, position: int, delimiter: str) -> bool:
    """Whether a line of a cell has the fields of a row: a recording or a number, with no space as in prose."""

    def is_data(field: str) -> bool:
        return bool(re.fullmatch(r"-?(0|[1-9]\d*)([.,]\d+)?", field)) or field.lower().endswith(MEDIA_SUFFIXES)

    lines = (line.split(delimiter) for line in cell.splitlines()[bool(position) :])
    return any(len(fields) > max(position, 1) and any(map(is_data, fields)) for fields in lines)
