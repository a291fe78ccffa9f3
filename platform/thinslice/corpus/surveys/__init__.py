"""The exports of survey and annotation tools, known by columns that only those tools write.

Each module has the tool's `NAME`, `matches(columns)`, and `tidy(sheet, codebook)`, which leaves a row for each clip and
rater and returns the columns that the tool gives some roles. A tidy export stays as it is, so `score`'s output of one
is read again.
"""

from collections.abc import Collection

from thinslice.corpus.codebook import Codebook
from thinslice.corpus.paths import Finder, is_url
from thinslice.corpus.surveys import elan, jspsych, label_studio, limesurvey, mturk, qualtrics
from thinslice.corpus.surveys.reshaping import recording_columns
from thinslice.corpus.tables import Sheet

TOOLS = (qualtrics, mturk, jspsych, limesurvey, label_studio, elan)


def is_export(columns: Collection[str]) -> bool:
    return any(tool.matches(columns) for tool in TOOLS)


def tidy_export(sheet: Sheet, codebook: Codebook) -> dict[str, str] | None:
    """The column of some roles, or None if the `sheet` is no export."""
    tool = qualtrics if qualtrics.has_import_ids(sheet) else next((t for t in TOOLS if t.matches(sheet.titles)), None)
    if not tool:
        return None
    sheet.reading.append(f"Read {sheet.name} as an export of {tool.NAME}.")
    defaults, recordings = tool.tidy(sheet, codebook), recording_columns(sheet)
    return {"file": recordings[0]} | defaults if len(recordings) == 1 else defaults


def find_recordings(sheet: Sheet, finder: Finder) -> None:
    """An export has the paths of the tool's own server, so a recording that is not there is looked for by name."""
    columns = {"file", "first", "second"}.intersection(sheet.titles).union(recording_columns(sheet))
    names = {cell for column in columns for cell in sheet.cells(column) if cell and not is_url(cell)}
    found = {name: finder.nearest(name) for name in names if finder.find(name)[1]}
    for _, row in sheet.rows:
        row |= {
            c: found[row[c]][0].removeprefix(f"{finder.folder}/") for c in columns if len(found.get(row[c], ())) == 1
        }
