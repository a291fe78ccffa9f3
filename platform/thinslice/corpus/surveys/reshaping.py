"""What the readers of exports share."""

import json
from typing import Any

from thinslice.corpus.paths import names_recording
from thinslice.corpus.tables import Row, Sheet

MOSTLY = 0.8  # of a column's filled cells; the rest may be totals or mistakes


def recording_columns(sheet: Sheet) -> list[str]:
    """Those whose cells name recordings."""

    def names_recordings(column: str) -> bool:
        cells = [cell for cell in sheet.cells(column) if cell]
        return any(map(names_recording, cells[:5])) and sum(map(names_recording, cells)) >= MOSTLY * len(cells)

    return list(filter(names_recordings, sheet.titles))


def from_json(cell: str) -> Any:
    """The list or object in a cell, or else the cell."""
    try:
        return json.loads(cell) if cell[:1] in ("[", "{") else cell
    except (ValueError, RecursionError):
        return cell


def unpivot(sheet: Sheet, repeated: dict[str, tuple[str, str, str]], fixed: dict[str, Row] | None = None) -> None:
    """Give each repeat of some columns a row of its own, unless all its cells are empty.

    Args:
        sheet: It is changed in place.
        repeated: For each such column: its repeat, and the plain name and the title that all its repeats share.
        fixed: For some repeats, cells that all their rows get.
    """
    repeats: dict[str, dict[str, str]] = {}
    for column, (repeat, name, _) in repeated.items():
        repeats.setdefault(repeat, {})[name] = column
    titles = {column: title for column, title in sheet.titles.items() if column not in repeated}
    titles |= {name: name for cells in (fixed or {}).values() for name in cells}
    titles |= {name: title for _, name, title in repeated.values()}
    sheet.leave_out(lambda row: "" if any(row[column] for column in repeated) else "no clip was rated")
    sheet.rows = [
        (number, {name: row.get(name, "") for name in titles} | (fixed or {}).get(repeat, {}) | own)
        for number, row in sheet.rows
        for repeat, columns in repeats.items()
        if any((own := {name: row[column] for name, column in columns.items()}).values())
    ]
    sheet.titles = titles
    sheet.reading.append(f"Each row rates up to {len(repeats)} clips, and was read as so many rows.")
