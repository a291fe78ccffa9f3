"""The table of people, whose columns join each of a person's rows."""

import dataclasses
import posixpath

from thinslice.corpus.cells import RESERVED
from thinslice.corpus.clips import SELF, SPELLINGS, is_usual_trait, person_id
from thinslice.corpus.codebook import Codebook, comparable
from thinslice.corpus.grids import place_of
from thinslice.corpus.paths import Finder
from thinslice.corpus.roles import has_role
from thinslice.corpus.sheets import read_sheets
from thinslice.corpus.tables import MISSING, Row, Sheet
from thinslice.errors import InputError
from thinslice.progress import count, some

OWN_ROLES = ("person", "split", "language")


def join_people(sheets: list[Sheet], codebook: Codebook, finder: Finder) -> list[str]:
    """Add the columns of the codebook's table of people to the `sheets`, and return warnings.

    A trait there is a self-report, and never a label. Ratings that name no person are joined by their file.
    """
    if codebook.people is None:
        return []
    people = _read(codebook, {column for sheet in sheets for column in sheet.titles})
    by_file = not all("person" in sheet.titles for sheet in sheets)
    if by_file and "file" not in people.titles:
        raise InputError(
            f"The ratings name no person, so {people.name} cannot be joined to them. Name their column with --columns "
            f"person=TITLE, or give {people.name} a `file` column and a row for each recording."
        )
    if by_file and not all("file" in sheet.titles for sheet in sheets):
        raise InputError("The ratings name neither a person nor a file. Name their column with --columns file=TITLE.")
    theirs = Finder(posixpath.dirname(place_of(codebook.people)))
    columns = [own for own in people.titles if own in OWN_ROLES or own not in (*RESERVED, *people.metadata)]
    known: dict[str, Row] = {}
    for number, row in people.rows:
        key = theirs.find(row["file"])[0] if by_file else person_id(row["person"])
        cells = {own: codebook.answer(row[own]) if own in ("split", "language") else row[own] for own in columns}
        merge_cells(known.setdefault(key, {}), cells, f"{people.name}, row {number}", "an earlier row")
    absent = []
    for sheet in sheets:
        for number, row in sheet.rows:
            if cells := known.get(finder.find(row["file"])[0] if by_file else person_id(row["person"]), {}):
                merge_cells(row, cells, f"{sheet.name}, row {number}", people.name)
            else:
                absent.append(row["file" if by_file else "person"])
                row |= {own: row.get(own, "") for own in columns}
        sheet.titles = sheet.titles | {own: people.titles[own] for own in columns if own not in sheet.titles}
    listed = ", ".join(people.titles[own] for own in columns if by_file or own != "person")
    sheets[0].reading.append(f"Joined by {'file' if by_file else 'person'}, from {people.name}: {listed}.")
    absent = list(dict.fromkeys(absent))
    nouns = ("file", "files") if by_file else ("person", "people")
    return [f"{people.name} has no row for {count(len(absent), *nouns)}: {some(absent)}."] if absent else []


def _read(codebook: Codebook, rated: set[str]) -> Sheet:
    """`rated` has the columns of the ratings."""
    assert codebook.people is not None
    said = {role: title for role, title in codebook.columns.items() if role in OWN_ROLES}
    wanted = "a `person` column; name yours with --columns person=TITLE"
    people, *_ = read_sheets(codebook.people, lambda row: has_role(row, "person"), wanted, Codebook(said, people=""))
    if "person" not in people.titles:
        raise InputError(f"{people.name} has no header with {wanted}.")
    traits = rated.intersection(map(comparable, codebook.traits))
    names = {own: SELF + SPELLINGS.get(own, own) for own in people.titles if is_usual_trait(own) or own in traits}
    for own in people.turned:  # only its correlations are used, so its sign is all that counts
        for _, row in people.rows:
            cell = "" if row[own].casefold() in MISSING else codebook.answer(row[own])
            row[own] = cell.removeprefix("-") if cell[:1] in ("-", "") else f"-{cell}"
    people.rename(names)
    return dataclasses.replace(people, titles=people.titles | {name: name for name in names.values()})


def merge_cells(row: Row, cells: Row, place: str, source: str) -> None:
    for column, cell in cells.items():
        if row.get(column) and cell and comparable(row[column]) != comparable(cell):
            raise InputError(
                f"{place}, column '{column}': '{row[column]}' and '{cell}' differ. The other is in {source}."
            )
        row[column] = row.get(column) or cell
