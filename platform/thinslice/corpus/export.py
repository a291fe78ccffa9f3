"""Write tables in which text stays text when a spreadsheet opens them."""

import io
import itertools
import math
import re
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from thinslice import files
from thinslice.corpus.cell_text import FORMULA_STARTS
from thinslice.corpus.clips import WHOLE, Clip
from thinslice.errors import InputError
from thinslice.progress import printable_name

if TYPE_CHECKING:
    from pandas import DataFrame

SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
PATH_COLUMNS = ("file", "audio")
MOST_COLUMNS = 16_384
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def passage_columns(clips: Sequence[Clip]) -> dict[str, list[float]]:
    """`start` and `end`, if any of the `clips` is a passage."""
    ends = [clip.segments[-1].end if clip.segments[-1].end < math.inf else math.nan for clip in clips]
    has_passages = any(clip.segments != WHOLE for clip in clips)
    return {"start": [clip.segments[0].start for clip in clips], "end": ends} if has_passages else {}


def add_inputs(table: "DataFrame", inputs: "DataFrame") -> None:
    """Append the user's own columns to a `table`. One whose name is taken gets `_input` after it."""
    for title, cells in inputs.items():
        names = (f"{title}{'_input' * times}" for times in itertools.count())
        table[next(name for name in names if name not in table)] = cells


def check_destination(place: str, sources: Sequence[str] = ()) -> None:
    """Refuse, before any work, a place where a table cannot or must not be written."""
    if PurePath(place).suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot write {place}: its name must end in one of {', '.join(SUFFIXES)}.")
    if place in sources:
        raise InputError(f"{place} is an input of this command. Write to another file.")
    if not files.is_writable(place):
        raise InputError(f"Cannot write {place}: it is a folder, or lies where you may not write.")


def write_table(place: str, table: "DataFrame") -> None:
    check_destination(place)
    files.write(place, table_bytes(table, PurePath(place).suffix.lower()))


def table_bytes(table: "DataFrame", suffix: str = ".csv") -> bytes:
    """The `table` as a file with this `suffix`."""
    table, buffer = _map_text(table, lambda cell, _: printable_name(cell)), io.BytesIO()
    if suffix == ".parquet":
        return table.to_parquet(index=False)
    if suffix == ".xlsx" and table.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"A workbook holds {MOST_COLUMNS:,} columns, not {table.shape[1]:,}. Save this as .parquet or .csv."
        )
    table = _map_text(table.round(6), lambda cell, column: _formula_escaped(cell, column, suffix))
    table = table.rename(columns=lambda title: _formula_escaped(title, "", suffix))
    if suffix == ".xlsx":
        table.to_excel(buffer, sheet_name="Sheet", index=False, engine="openpyxl")
        return buffer.getvalue()
    text = table.to_csv(sep="\t" if suffix == ".tsv" else ",", index=False, lineterminator="\r\n")
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")  # Excel needs the byte order mark


def _map_text(table: "DataFrame", change: Callable[[str, object], str]) -> "DataFrame":
    """A copy in which `change` has been given each text cell, and its column."""
    table = table.copy()
    for position in (position for position, dtype in enumerate(table.dtypes) if dtype.kind == "O"):
        cells = table.iloc[:, position]
        table.isetitem(
            position, cells.map(lambda cell, own=cells.name: change(cell, own) if isinstance(cell, str) else cell)
        )
    return table


def _formula_escaped(cell: Any, column: object, suffix: str) -> Any:
    if not isinstance(cell, str):
        return cell
    if cell.startswith(FORMULA_STARTS) and not re.fullmatch(r"-\d+(\.\d+)?", cell):
        cell = f"./{cell}" if column in PATH_COLUMNS else f"'{cell}"
    # Office Open XML's escape for a character that XML cannot hold
    return NOT_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", cell) if suffix == ".xlsx" else cell
