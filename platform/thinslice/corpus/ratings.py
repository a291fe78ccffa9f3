"""Ratings as they were collected, to sheets with a label column for each trait."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from thinslice import files
from thinslice.corpus.answers import Answers, Key, has_items, keys_of, score_answers
from thinslice.corpus.cells import READERS, RESERVED
from thinslice.corpus.clips import Clip
from thinslice.corpus.codebook import Codebook
from thinslice.corpus.exclusions import settle_raters
from thinslice.corpus.export import PATH_COLUMNS
from thinslice.corpus.grids import SUFFIXES, TableSource, is_frame, place_of
from thinslice.corpus.layouts import SSPNET_ANSWERS, is_known_layout, is_sspnet, name_sspnet_clips, read_folder
from thinslice.corpus.pairs import Comparisons, pair_columns, rank
from thinslice.corpus.paths import Finder, is_url, names_recording
from thinslice.corpus.people import join_people
from thinslice.corpus.roles import has_role
from thinslice.corpus.sheets import read_sheets
from thinslice.corpus.tables import MISSING, Sheet, left_out_notes
from thinslice.corpus.transcripts import SUFFIXES as TRANSCRIPTS
from thinslice.errors import InputError
from thinslice.progress import some

FILE_COLUMN = "a `file` column; name yours with --columns file=TITLE, or two that are compared with first= and second="
ITEMS = "the questionnaire's items; name their columns with --items"
PAIRS = {"first", "winner", "left", "file_a", "file1", "file_1", "clip_a", "video_a", "video_left", "videoleft"}


@dataclass
class Collected:
    sheets: list[Sheet]
    sources: list[str]
    finder: Finder  # for the sheets' paths
    warnings: list[str] = field(default_factory=list)  # what was left out, or read otherwise than expected
    reading: list[str] = field(default_factory=list)  # what was taken for what
    answers: Answers | None = None
    comparisons: dict[str, Comparisons] = field(default_factory=dict)  # by trait

    def raw_answers(self) -> dict[str, np.ndarray] | None:
        """All of each rater's, if they filled in a questionnaire."""
        if not self.answers:
            return None
        rows: dict[str, list[int]] = {}
        for position, rater in enumerate(cell for sheet in self.sheets for cell in sheet.cells("rater")):
            rows.setdefault(rater, []).append(position)
        raw = np.hstack(self.answers.raw)
        return {rater: raw[own] for rater, own in rows.items()}


def collect(given: Sequence[TableSource], codebook: Codebook, labelled: bool = True) -> Collected:
    """Read tables, score their answers or comparisons, and join the people.

    Args:
        given: Tables, DataFrames, or folders.
        codebook: What the user says about them.
        labelled: False if only their clips are wanted.
    """
    first, keys = place_of(given[0]), keys_of(codebook) if labelled else []
    if is_frame(given[0]) or not files.is_folder(first) or keys or "first" in codebook.columns:
        found = _read_tables(given, keys, codebook)
    else:
        found = exports_in(first, codebook) or Collected(read_folder(first), [first], Finder(first))
    sheets = found.sheets
    if len(sheets) > 1 and (keys or len(found.sources) > 1):
        _name_raters_by_sheet(sheets)
    settle_raters(sheets, codebook.without_raters)
    if keys and not any(sheet.rows for sheet in sheets):
        raise InputError("\n  ".join([f"{found.sources[0]} has a header but no answers.", *left_out_notes(sheets)]))
    if keys:
        found.answers = score_answers(sheets, keys, codebook)
    elif labelled and any(pair_columns(sheet, codebook) for sheet in sheets):
        ranking = rank(sheets, codebook)
        found.sheets, found.comparisons = [ranking.sheet], ranking.comparisons
    found.warnings += left_out_notes(sheets) + join_people(found.sheets, codebook, found.finder)
    found.warnings += found.answers.notes if found.answers else []
    found.warnings += [f"Not read, for lack of a header: {'; '.join(own.skipped)}." for own in sheets if own.skipped]
    lines = (line for own in (*sheets, *found.sheets, *filter(None, [found.answers])) for line in own.reading)  # type: ignore[attr-defined]
    found.reading = list(dict.fromkeys(lines))
    return found


def _read_tables(given: Sequence[TableSource], keys: list[Key], codebook: Codebook) -> Collected:
    def is_header(row: list[str]) -> bool:
        return has_role(row, "file") or (has_items(row, keys) if keys else _may_hold_pairs(row))

    passed: list[str] = []
    tables = [table for one in given for table in ([one] if is_frame(one) else _tables(place_of(one), passed))]
    found = Collected([], list(map(place_of, tables)), Finder(posixpath.dirname(place_of(tables[0]))))
    if passed:
        found.warnings.append(f"JSON files beside other tables are read only if you name them: {some(passed)}.")
    for table, place in zip(tables, found.sources, strict=True):
        own = read_sheets(table, is_header, ITEMS if keys else FILE_COLUMN, codebook)
        found.sheets += [_placed(name_sspnet_clips(sheet, place), place, found.finder) for sheet in own]
    return found


def exports_in(folder: str, codebook: Codebook) -> Collected | None:
    """A folder in which every table is a tool's export, such as one for each rater."""
    if is_known_layout(folder):
        return None
    try:
        is_export = all(sheet.is_export for sheet in _read_tables([folder], [], Codebook()).sheets)
    except InputError:
        return None
    return _read_tables([folder], [], codebook) if is_export else None


def _may_hold_pairs(row: list[str]) -> bool:
    return not any(map(names_recording, row)) and any(has_role(row, name) for name in PAIRS)


def _tables(place: str, passed: list[str]) -> list[str]:
    """Adds the names of those that it passes over to `passed`."""
    if not files.is_folder(place):
        return [place]
    folder = f"{place}/{SSPNET_ANSWERS}" if is_sspnet(place) else place
    tables = [table for table in files.listing(folder) if table.lower().endswith(SUFFIXES) and "/~$" not in table]
    if not tables:
        raise InputError(f"The folder {place} holds no table of answers.")
    kept = [table for table in tables if not table.lower().endswith(".json")] or tables
    passed += [posixpath.basename(table) for table in tables if table not in kept]
    return kept


def _name_raters_by_sheet(sheets: list[Sheet]) -> None:
    for sheet in sheets:
        sheet.titles.setdefault("rater", "rater")
        for _, row in sheet.rows:
            row["rater"] = row.get("rater") or sheet.name


def _placed(sheet: Sheet, table: str, finder: Finder) -> Sheet:
    """The `sheet` of a `table`, with paths that hold from the folder of the `finder`."""
    if posixpath.dirname(table) != finder.folder:
        make_absolute(sheet, Finder(posixpath.dirname(table)))
    return sheet


def make_absolute(sheet: Sheet, finder: Finder) -> None:
    """Turn the paths of a `sheet` into places, and each URL into that of its local copy."""
    for number, row in sheet.rows:
        audio, transcript = row.get("audio", ""), row.get("transcript", "")
        try:
            has_audio_file = audio.casefold() not in MISSING and Clip("", audio=READERS["audio"](audio)).audio_file
        except ValueError as error:
            raise InputError(f"{sheet.name}, row {number}, column 'audio': {error}.") from None
        is_file = {
            "file": True,
            "audio": has_audio_file,
            "transcript": transcript.lower().endswith(TRANSCRIPTS) and not finder.find(transcript)[1],
        }
        for column in (column for column, own in is_file.items() if own and row.get(column)):
            cell = row[column]
            row[column], problem = (
                finder.find(cell) if is_url(cell) else (files.absolute(cell.replace("\\", "/"), finder.folder), "")
            )
            if problem:
                raise InputError(f"{sheet.name}, row {number}, {cell}: {problem}.")


def label_table(sheets: list[Sheet], place: str) -> list[dict[str, str | float]]:
    """To be saved at a `place`. A file beside or below it is named from there, so that both can be moved."""
    folder = f"{posixpath.dirname(place)}/" if place else ""

    def value(sheet: Sheet, column: str, cell: str) -> str | float:
        if column in sheet.computed:
            return float(cell)
        return cell.removeprefix(folder) if column in (*PATH_COLUMNS, "transcript") else str(cell)

    return [
        {own if own in RESERVED else title: value(sheet, own, row.get(own, "")) for own, title in sheet.titles.items()}
        for sheet in sheets
        for _, row in sheet.rows
    ]
