"""Excel and OpenDocument workbooks to grids of text."""

import datetime
import io
import re
import zipfile
from typing import Any

import python_calamine

from thinslice.corpus.cell_text import CLOCK_TIME, NO_VALUE, Grid, cell_text
from thinslice.corpus.limits import limit_bytes, limit_cells

# A formula's cell up to its end: the attributes, and the stored value if there is one.
FORMULA = re.compile(rb"<c ([^>]*)><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v ?/>|<v>([^<]*)</v>)?</c>")
BROKEN = (b"#REF!", b"#NAME?", b"#VALUE!")


def read_workbook(name: str, content: bytes) -> dict[str, Grid]:
    """Each visible sheet's cells. `name` is the file's, and `content` its bytes."""
    archive = None if name.lower().endswith(".xls") else zipfile.ZipFile(io.BytesIO(content))
    if archive:
        _check_size(name, archive)
    book = python_calamine.load_workbook(io.BytesIO(content))
    uncomputed = _uncomputed(archive) if archive else {}
    grids, merges = {}, not name.lower().endswith(".ods")
    for position, about in enumerate(book.sheets_metadata):
        if about.visible == python_calamine.SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=merges)
            limit_cells(name, sheet.total_height * sheet.total_width)
            rows = sheet.to_python(skip_empty_area=False)
            for row, column in uncomputed.get(position, ()):
                if row < len(rows) and column < len(rows[row]):
                    rows[row][column] = NO_VALUE
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
                for cells in rows[top + 1 : bottom + 1] if left < len(rows[0]) else ():  # one clip, its raters' rows
                    cells[left] = rows[top][left]
            grids[f"{name}, sheet {about.name}"] = _texts(rows)
    return grids


def _column_number(letters: bytes) -> int:  # A is 1
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _check_size(name: str, archive: zipfile.ZipFile) -> None:
    """A small workbook can unpack to a huge one, span a huge sheet with two cells, or repeat one long text."""
    limit_bytes(name, sum(part.file_size for part in archive.infolist()))
    shared = archive.read("xl/sharedStrings.xml") if "xl/sharedStrings.xml" in archive.namelist() else b""
    lengths = dict(enumerate(map(len, shared.split(b"<si")[1:])))
    for sheet in (archive.read(part) for part in archive.namelist() if part.startswith("xl/worksheets/")):
        if last := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', sheet[:4096]):
            limit_cells(name, _column_number(last[1]) * int(last[2]))
        limit_bytes(name, sum(lengths.get(int(cell[1]), 0) for cell in re.finditer(rb't="s"[^>]*><v>(\d+)<', sheet)))


def _uncomputed(archive: zipfile.ZipFile) -> dict[int, list[tuple[int, int]]]:
    """For each sheet's position, the rows and columns of formulas that have no result, which calamine reads as empty.

    Libraries that write formulas do not compute them: openpyxl stores no value, and XlsxWriter 0 for every one.
    """
    if "xl/workbook.xml" not in archive.namelist():
        return {}
    workbook = archive.read("xl/workbook.xml")
    parts = {
        _attribute(link, b"Id"): _attribute(link, b"Target").decode().removeprefix("/").removeprefix("xl/")
        for link in re.findall(rb"<Relationship [^>]*>", archive.read("xl/_rels/workbook.xml.rels"))
    }
    found = {}
    for position, sheet in enumerate(re.findall(rb"<sheet [^>]*>", workbook)):
        formulas = FORMULA.findall(archive.read(f"xl/{parts[_attribute(sheet, b'id')]}"))
        placeholders = b'fullCalcOnLoad="1"' in workbook and all(value == b"0" for _, value in formulas)
        cells = (
            re.fullmatch(rb"([A-Z]+)(\d+)", _attribute(attributes, b"r"))
            for attributes, value in formulas
            if placeholders or value in BROKEN or not (value or _attribute(attributes, b"t") == b"str")
        )
        found[position] = [(int(cell[2]) - 1, _column_number(cell[1]) - 1) for cell in cells if cell]
    return found


def _attribute(tag: bytes, name: bytes) -> bytes:
    found = re.search(rb'\b%b="([^"]*)"' % name, tag)
    return found[1] if found else b""


def _texts(rows: list[list[Any]]) -> Grid:
    """A spreadsheet takes a typed 1:30 for an hour and a half. So times are marked unless one of them has seconds."""
    times = (datetime.time, datetime.timedelta)
    exact = any(not str(cell).endswith(":00") for row in rows for cell in row if isinstance(cell, times))

    def mark(cell: Any) -> str:
        return CLOCK_TIME if isinstance(cell, times) and not exact and str(cell).strip("0:") else ""

    return [[cell_text(cell) + mark(cell) for cell in row] for row in rows]
